import logging

from spanqa.args import PredictArgs
from spanqa.commands.parsing import parse
from spanqa.data.examples import Example, is_labelled
from spanqa.data.files import check_replaceable
from spanqa.data.questions import read_examples
from spanqa.data.text import check_question
from spanqa.errors import UserError
from spanqa.evaluation.metrics import score_answers
from spanqa.evaluation.submissions import is_predictions_file, write_predictions

log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    args = parse(PredictArgs, "predict", argv)
    check_replaceable(args.out, "a predictions file", is_predictions_file, "--out")
    examples = read_examples(args.file, checks_offsets=False)
    asked = list(filter(_can_be_asked, examples))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    from spanqa.inference.reader import Reader
    from spanqa.util import tune_process

    tune_process()
    reader = Reader.from_args(args)
    answers = reader.ask_many(
        [e.question for e in asked], [e.context for e in asked], progress=True
    )
    by_id = {example.id: "" for example in examples}
    by_id |= {example.id: answer.text for example, answer in zip(asked, answers, strict=True)}
    write_predictions(args.out, by_id)
    if is_labelled(examples):
        labelled = [example for example in examples if example.has_label]
        scores = score_answers([by_id[e.id] for e in labelled], [e.gold for e in labelled])
        print(f"EM {scores['exact']:.2f}, F1 {scores['f1']:.2f}, AvNA {scores['AvNA']:.2f}")
    print(f"Wrote {args.out} ({len(by_id):,} answers)")


def _can_be_asked(example: Example) -> bool:
    try:
        check_question(example.question, f"Question {example.id!r} gets no answer: it")
    except UserError as error:
        log.warning(error)
        return False
    return True
