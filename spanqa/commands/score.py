import json
from collections.abc import Collection
from pathlib import Path

from spanqa.args import ScoreArgs
from spanqa.commands.parsing import parse
from spanqa.data.examples import is_labelled
from spanqa.data.questions import read_examples
from spanqa.errors import UserError, require
from spanqa.evaluation.metrics import find_best_thresholds, score_answers
from spanqa.evaluation.submissions import read_na_probs, read_predictions


def main(argv: list[str]) -> None:
    args = parse(ScoreArgs, "score", argv)
    examples = read_examples(args.gold, checks_offsets=False)
    predictions = read_predictions(args.predictions)
    require(
        is_labelled(examples),
        f"{args.gold} has no answers, so it cannot be scored. Name a labelled file.",
    )
    golds = {example.id: example.gold for example in examples if example.has_label}
    _check_complete(golds, predictions, args.predictions)
    scores = score_answers([predictions[key] for key in golds], list(golds.values()))
    if args.na_prob_file:
        na_probs = read_na_probs(args.na_prob_file)
        _check_complete(golds, na_probs, args.na_prob_file)
        rows = [(predictions[key], golds[key], na_probs[key]) for key in na_probs if key in golds]
        scores |= find_best_thresholds(*zip(*rows, strict=True))
    print(json.dumps(scores, indent=2))


def _check_complete(ids: Collection[str], predicted_ids: Collection[str], path: Path) -> None:
    if missing := [key for key in ids if key not in predicted_ids]:
        raise UserError(
            f"{len(missing):,} of the {len(ids):,} questions have no prediction in {path}, "
            f"such as {missing[0]!r}. Check that both files are for one split."
        )
