"""python -m benchmarks.accuracy FILE ...: how well Reader answers, and how true its scores are."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import tyro

from benchmarks.measure import print_table
from spanqa import Reader
from spanqa.data.examples import Example
from spanqa.data.questions import read_examples
from spanqa.evaluation.metrics import MIN_CORRECT_F1, score_answer
from spanqa.evaluation.report.statistics import compute_reliability

HEADER = ["File", "Questions", "EM", "F1", "Span F1", "Withheld", "False", "Calibration error"]


@dataclass(frozen=True)
class AccuracyArgs:
    files: tyro.conf.Positional[tuple[Path, ...]]
    """Questions with answers."""
    load_path: Path | None = None
    """By default the general reader."""
    whole_articles: bool = False
    """Ask each question of all the paragraphs of its article."""


def use_whole_articles(examples: list[Example]) -> list[Example]:
    paragraphs: dict[int, dict[str, None]] = defaultdict(dict)
    for example in examples:
        paragraphs[example.article][example.context] = None
    articles = {article: "\n\n".join(texts) for article, texts in paragraphs.items()}
    return [replace(example, context=articles[example.article]) for example in examples]


def average_percent(values: list[float]) -> float:
    return 100 * fmean(values) if values else np.nan


def measure_accuracy(reader: Reader, examples: list[Example]) -> dict[str, float]:
    """Withheld is the share of answerable questions without an answer, and False that of
    unanswerable ones with one. Calibration error is over the answers, in ten equal bins."""
    results = reader.ask_many([e.question for e in examples], [e.context for e in examples], 2)
    pairs = list(zip(results, examples, strict=True))
    exact, f1 = np.transpose([score_answer(answers[0].text, e.gold) for answers, e in pairs])
    answered = np.array([bool(answers[0]) for answers in results])
    scores = np.array([answers[0].score for answers in results])
    spans = [((answers[0] or answers[-1]).text, e.gold) for answers, e in pairs if e.gold]
    return {
        "EM": 100 * exact.mean(),
        "F1": 100 * f1.mean(),
        "Span F1": average_percent([score_answer(*span)[1] for span in spans]),
        "Withheld": average_percent([not answers[0] for answers, e in pairs if e.gold]),
        "False": average_percent([bool(answers[0]) for answers, e in pairs if not e.gold]),
        "Calibration error": compute_reliability(
            scores[answered], f1[answered] >= MIN_CORRECT_F1
        ).calibration_error,
    }


def main() -> None:
    args = tyro.cli(AccuracyArgs, use_underscores=True)
    reader = Reader.load(args.load_path)

    def measure_row(path: Path) -> list[str]:
        examples = [example for example in read_examples(path) if example.has_label]
        asked = use_whole_articles(examples) if args.whole_articles else examples
        *percentages, error = measure_accuracy(reader, asked).values()
        return [path.name, f"{len(asked):,}", *(f"{p:.2f}" for p in percentages), f"{error:.3f}"]

    print_table(HEADER, map(measure_row, args.files))


if __name__ == "__main__":
    main()
