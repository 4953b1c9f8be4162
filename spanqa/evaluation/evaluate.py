"""Everything that is reported about a model's predictions on a labelled split."""

from statistics import fmean

from spanqa.data.features import NO_LABEL, Features
from spanqa.evaluation.metrics import score_answer, score_answers
from spanqa.inference.decoding import Predictions


def evaluate(features: Features, predictions: Predictions) -> dict[str, float]:
    """A metric that no question of the split bears on is left out, as is an unlabelled question."""
    metrics, rows = {}, features.labelled_rows
    texts = list(map(predictions.texts.__getitem__, rows))
    losses = [
        -float(log_probs[0, start] + log_probs[1, end])
        for log_probs, (start, end) in zip(predictions.log_probs, features.spans, strict=True)
        if start != NO_LABEL
    ]
    if losses:
        metrics["NLL"] = fmean(losses)
    for name, value in score_answers(texts, [features.answers[row] for row in rows]).items():
        metrics[name.replace("exact", "EM").replace("f1", "F1")] = value
    forced = zip(predictions.forced_answers, features.answers, strict=True)
    if span_scores := [score_answer(span.text, answers)[1] for span, answers in forced if answers]:
        metrics["span_F1"] = 100 * fmean(span_scores)
    metrics["answered"] = 100 * fmean(map(bool, texts))
    if predictions.iterations:
        metrics["iterations"] = fmean(predictions.iterations)
    return metrics


def format_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value}" if isinstance(value, int) else f"{name} {value:.2f}"
        for name, value in metrics.items()
    )


def format_headlines(metrics: dict[str, float]) -> str:
    """Without the answerable and unanswerable splits."""
    details = ("HasAns_", "NoAns_", "total")
    return format_metrics({k: v for k, v in metrics.items() if not k.startswith(details)})
