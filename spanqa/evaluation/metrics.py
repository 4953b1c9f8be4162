"""SQuAD 2.0's exact match and F1, as its official script defines them, and AvNA."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from spanqa.data.text import normalize

MIN_CORRECT_F1 = 0.5
"""An answer's score estimates the chance of at least this F1."""


def score_answer(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """Return exact match and F1, from 0 to 1, against the best of the gold answers."""
    predicted = normalize(prediction)
    golds = [words for words in map(normalize, set(answers)) if words] or [[]]
    if predicted in golds:
        return 1.0, 1.0
    counts = Counter(predicted)
    overlaps = (((counts & Counter(gold)).total(), len(gold)) for gold in golds)
    return 0.0, max(2 * shared / (len(predicted) + length) for shared, length in overlaps)


def score_answers(predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> dict[str, float]:
    """Return percentages under the official script's keys, and AvNA."""
    pairs = list(zip(predictions, answers, strict=True))
    scores = [score_answer(*pair) for pair in pairs]
    groups = {
        "": scores,
        "HasAns_": [score for score, gold in zip(scores, answers, strict=True) if gold],
        "NoAns_": [score for score, gold in zip(scores, answers, strict=True) if not gold],
    }
    metrics = {}
    for prefix, group in groups.items():
        if group:
            metrics[f"{prefix}exact"] = 100 * fmean(exact for exact, _ in group)
            metrics[f"{prefix}f1"] = 100 * fmean(f1 for _, f1 in group)
            metrics[f"{prefix}total"] = len(group)
    metrics["AvNA"] = 100 * fmean(bool(prediction) == bool(gold) for prediction, gold in pairs)
    return metrics


def find_best_thresholds(
    predictions: Sequence[str], answers: Sequence[Sequence[str]], na_probs: Sequence[float]
) -> dict[str, float]:
    """The best scores if answers above some na_prob were withheld, as in the official script.

    Like it, this takes equal probabilities one at a time, in the order given.
    """
    rows = sorted(zip(na_probs, predictions, answers, strict=True), key=lambda row: row[0])
    metrics: dict[str, float] = {}
    for column, name in enumerate(("exact", "f1")):
        total = best = float(sum(not gold for gold in answers))
        threshold = 0.0
        for na_prob, prediction, gold in rows:
            total += score_answer(prediction, gold)[column] if gold else -bool(prediction)
            if total > best:
                best, threshold = total, na_prob
        metrics |= {f"best_{name}": 100 * best / len(rows), f"best_{name}_thresh": threshold}
    return metrics
