"""Putting the report together: one HTML file, and its figures again as files."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from spanqa.args import ReportArgs
from spanqa.data.features import Features, get_features_path
from spanqa.data.files import check_replaceable, open_atomic
from spanqa.devices import choose_device
from spanqa.errors import require
from spanqa.evaluation.report import figures
from spanqa.evaluation.report.groups import Groups, build_groupings
from spanqa.evaluation.report.heat_maps import plot_heat_map
from spanqa.evaluation.report.outcomes import CORRECT, ERROR_KINDS, Outcomes, find_gold_spans
from spanqa.evaluation.report.statistics import RESAMPLES, Estimate, bootstrap
from spanqa.inference.predictor import Predictor
from spanqa.runs.directory import resolve_run
from spanqa.runs.loading import load_run

Scores = dict[str, np.ndarray]
Breakdown = dict[str, dict[str, list[Estimate]]]
"""For each run, and in it each metric, one estimate per group."""

DIFFERENCE = "A − B"
GROUPED_METRICS = ("EM", "F1", "AvNA")
FIGURE_FILE = re.compile(
    r"(attention-\d+[ab]|data|difference|training|threshold|reliability|question-type"
    r"|(context|question|answer)-length)\.(png|svg|pdf)"
)


def write_report(args: ReportArgs) -> str:
    features = Features.load(args.data_dir, args.split)
    require(
        features.is_labelled,
        f"The {args.split} split has no answers to compare with. Choose another --split.",
    )
    features = features.take(features.labelled_rows)
    unknown = set(args.ids) - set(features.ids)
    require(
        not unknown,
        f"The {args.split} split has no id {min(unknown, default='')!r}. Correct --ids.",
    )
    check_replaceable(args.out, "a report", _is_report, "--out")
    paths = [resolve_run(args.load_path), *filter(None, [args.compare])]
    loaded = [load_run(path, choose_device(args.device)) for path in paths]
    Predictor(loaded).build_collators(features)  # It refuses features that a run cannot read.
    directory = args.out.with_name(f"{args.out.stem}-figures")
    directory.mkdir(parents=True, exist_ok=True)

    runs = []
    for letter, path, run in zip("AB", paths, loaded, strict=False):
        is_checkpoint = run.directory and not path.is_dir()
        name = f"{path.resolve().parent.name}/{path.stem}" if is_checkpoint else path.resolve().name
        predictions = Predictor.from_args([run], args).predict(features)
        runs.append(Outcomes(f"{letter}: {name}", run, features, predictions))
    splits = {str(args.split): features}
    if args.split != "train" and get_features_path(args.data_dir, "train").exists():
        splits["train"] = Features.load(args.data_dir, "train")
    chosen = [features.ids.index(id) for id in args.ids]
    page, images = render(runs, splits, chosen, args.figure_format)

    _replace_figures(directory, images)
    with open_atomic(args.out) as file:
        file.write(page.encode())
    return f"Wrote {args.out}\nWrote {len(images)} figures to {directory}"


def render(
    runs: Sequence[Outcomes], splits: dict[str, Features], chosen: list[int], figure_format: str
) -> tuple[str, dict[str, bytes]]:
    """Return the page, and its figures by file name. The first of `splits` is the one scored."""
    features, scores = runs[0].features, {run.name: run.scores for run in runs}
    if len(runs) == 2:
        first, second = scores.values()
        scores[DIFFERENCE] = {metric: first[metric] - second[metric] for metric in first}
    sortings = build_groupings(features)
    breakdowns = {title: _break_down(scores, groups) for title, groups in sortings.items()}
    chosen = chosen or _select_short_errors(runs[0])
    with figures.use_report_style():
        drawn = _draw(runs, splits, sortings, breakdowns, chosen)
        images, files = {}, {}
        for name, figure in drawn:
            if figure:
                encoded = {f: figures.encode_figure(figure, f) for f in {"png", figure_format}}
                images[name] = base64.b64encode(encoded["png"]).decode()
                files[f"{name}.{figure_format}"] = encoded[figure_format]

    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("report.html").render(
        runs=runs,
        split=next(iter(splits)),
        features=features,
        totals={
            name: {metric: bootstrap(values) for metric, values in by_metric.items()}
            for name, by_metric in scores.items()
        },
        sortings=sortings,
        breakdowns=breakdowns,
        error_kinds=ERROR_KINDS,
        kind_counts=[Counter(run.kinds) for run in runs],
        chosen=chosen,
        images=images,
        figure_format=figure_format,
        questions=_build_browser_data(runs),
        difference=DIFFERENCE,
        resamples=RESAMPLES,
    )
    return page, files


def _select_short_errors(outcomes: Outcomes) -> list[int]:
    """The error of each kind with the shortest passage, whose map best fits a page."""
    rows = np.argsort(outcomes.features.context_lengths, kind="stable").tolist()
    shortest = {outcomes.kinds[row]: row for row in reversed(rows)}
    return [shortest[kind] for kind in ERROR_KINDS if kind in shortest] or rows[:1]


def _break_down(scores: dict[str, Scores], groups: Groups) -> Breakdown:
    return {
        name: {
            metric: [bootstrap(by_metric[metric][rows]) for rows in groups.values()]
            for metric in GROUPED_METRICS
        }
        for name, by_metric in scores.items()
    }


def _draw(
    runs: Sequence[Outcomes],
    splits: dict[str, Features],
    sortings: dict[str, Groups],
    breakdowns: dict[str, Breakdown],
    chosen: list[int],
) -> Iterator[tuple[str, Figure | None]]:
    yield "data", figures.plot_data_statistics(splits)
    for title, groups in sortings.items():
        series = {run.name: breakdowns[title][run.name] for run in runs}
        yield title.replace(" ", "-"), figures.plot_intervals_by_group(title, groups, series)
    if len(runs) == 2:
        title = "question type"
        series = {DIFFERENCE: breakdowns[title][DIFFERENCE]}
        yield (
            "difference",
            figures.plot_intervals_by_group(title, sortings[title], series, zero=True),
        )
    if any(run.run.directory for run in runs):
        yield "training", figures.plot_training_curves(runs)
    if any(run.run.settings.abstains for run in runs):
        yield "threshold", figures.plot_threshold_curves(runs)
    yield "reliability", figures.plot_reliability_diagrams(runs)
    # Numbered, because an id need not be a possible file name.
    for number, row in enumerate(chosen, 1):
        for letter, run in zip("ab", runs, strict=False):
            yield f"attention-{number}{letter}", plot_heat_map(run, row)


def _build_browser_data(runs: Sequence[Outcomes]) -> dict[str, Any]:
    """What the page's script searches and shows. Each passage is held once."""
    features = runs[0].features
    return {
        "correct": CORRECT,
        "passages": {int(text): features.texts[text] for text in np.unique(features.contexts)},
        "questions": [
            {
                "id": features.ids[row],
                "text": features.texts[features.questions[row]],
                "passage": int(features.contexts[row]),
                "answers": list(dict.fromkeys(features.answers[row])),
                "spans": find_gold_spans(features, row),
                "runs": [
                    {
                        "answer": run.predictions.answers[row].text,
                        "span": run.best_spans[row] if run.answered[row] else None,
                        "kind": run.kinds[row],
                        "f1": round(run.scores["F1"][row]),
                        "probability": round(
                            float(np.exp(run.predictions.answers[row].log_prob)), 3
                        ),
                    }
                    for run in runs
                ],
            }
            for row in range(len(features))
        ],
    }


def _is_report(path: Path) -> bool:
    return b"<title>Error analysis on " in path.read_bytes()


def _replace_figures(directory: Path, images: dict[str, bytes]) -> None:
    """An earlier report's figures must not pass for this one's. Users' own files stay."""
    for path in directory.iterdir():
        if FIGURE_FILE.fullmatch(path.name):
            path.unlink()
    for name, content in images.items():
        with open_atomic(directory / name) as file:
            file.write(content)
