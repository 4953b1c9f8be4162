"""The results directory that test and ensemble write."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanqa.args import EvaluationArgs
from spanqa.data.features import NO_ANSWER, Features
from spanqa.data.files import write_json
from spanqa.devices import choose_device
from spanqa.evaluation.evaluate import evaluate, format_metrics
from spanqa.evaluation.submissions import write_submission
from spanqa.evaluation.tensorboard import TensorBoardLogger
from spanqa.inference.decoding import Predictions, iterate_best_spans
from spanqa.inference.predictor import Predictor
from spanqa.runs.decoding_config import DecodingConfig
from spanqa.runs.directory import create_numbered_directory
from spanqa.runs.loading import load_run


class Results(NamedTuple):
    metrics: dict[str, float]  # empty if the split has no labels
    summary: str


def write_results(load_paths: Sequence[Path], args: EvaluationArgs, vote: bool = False) -> Results:
    """Answer a split, and score it if it has labels."""
    device = choose_device(args.device)
    runs = [load_run(path, device) for path in load_paths]
    features = Features.load(args.data_dir, args.split)
    predictor = Predictor.from_args(runs, args)
    predictions = predictor.predict(features, vote)
    metrics = evaluate(features, predictions) if features.is_labelled else {}

    directory = create_numbered_directory(args.save_dir / "test", args.name)
    by_id = dict(zip(features.ids, predictions.texts, strict=True))
    submission_path = directory / f"{args.split}_{args.sub_file}"
    write_submission(submission_path, by_id)
    write_json(directory / "predictions.json", by_id)
    margins = [choice.margin for choice in predictions.choices]
    na_probs = predictor.decoding.calibration.score_no_answer(margins).tolist()
    write_json(directory / "na_probs.json", dict(zip(features.ids, na_probs, strict=True)))
    if args.top_k:
        nbest = {
            question_id: list_nbest(features, row, predictions, predictor.decoding, args.top_k)
            for row, question_id in enumerate(features.ids)
        }
        write_json(directory / "nbest.json", nbest)
    if metrics:
        write_json(directory / "metrics.json", metrics)
    with TensorBoardLogger(directory) as logger:
        logger.add_scalars(args.split, 0, metrics)
        logger.add_samples(args.split, 0, features, predictions.texts, args.num_visuals)
    summary = [
        f"{args.split}: {format_metrics(metrics) or 'no labels, so no scores'}",
        f"Wrote {submission_path} ({len(by_id):,} rows)",
        f"Wrote {directory / 'predictions.json'} ({len(by_id):,} answers)",
    ]
    return Results(metrics, "\n".join(summary))


def list_nbest(
    features: Features, row: int, predictions: Predictions, decoding: DecodingConfig, count: int
) -> list[dict[str, object]]:
    """In transformers' layout: `count` spans and the empty answer, with a softmax over those."""
    log_probs = predictions.log_probs[row]
    best = islice(iterate_best_spans(log_probs, decoding.max_ans_len, decoding.abstains), count)
    spans = [span[:2] for span in best] + [(NO_ANSWER, NO_ANSWER)] * decoding.abstains
    logits = {span: log_probs[[0, 1], list(span)].astype(float) for span in spans}
    total = np.logaddexp.reduce([pair.sum() for pair in logits.values()])
    return [
        {
            "text": features.get_span_text(row, *span),
            "probability": np.exp(pair.sum() - total),
            "start_logit": pair[0],
            "end_logit": pair[1],
        }
        for span, pair in sorted(logits.items(), key=lambda item: -item[1].sum())
    ]
