"""The report's figures. Each run keeps its colour and marker throughout."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spanqa.data.features import Features
from spanqa.evaluation.metrics import MIN_CORRECT_F1
from spanqa.evaluation.report.groups import Groups, get_lengths, group_by_type
from spanqa.evaluation.report.outcomes import Outcomes
from spanqa.evaluation.report.statistics import Estimate, compute_reliability
from spanqa.evaluation.threshold import THRESHOLDS, compute_f1_by_threshold

WIDTH, DPI = 11, 150
COLOURS, MARKERS, GREY = ("#0072b2", "#d55e00"), "os", "#777777"


@contextmanager
def use_report_style() -> Iterator[None]:
    style: dict[Any, object] = {
        "text.parse_math": False,  # Dollar signs in a passage are not TeX.
        "text.usetex": False,
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def encode_figure(figure: Figure, figure_format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=figure_format, dpi=DPI)
    return file.getvalue()


def _create_panels(
    count: int, height: float = 3.3, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height))
    return figure, list(figure.subplots(1, count, sharex=shared, sharey=shared, squeeze=False)[0])


def _add_legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure


def plot_data_statistics(splits: dict[str, Features]) -> Figure:
    figure, (*histograms, types) = _create_panels(4)
    lengths = {split: get_lengths(features) for split, features in splits.items()}
    for axes, name in zip(histograms, next(iter(lengths.values())), strict=True):
        samples = {split: by_name[name][by_name[name] > 0] for split, by_name in lengths.items()}
        longest = max(
            np.percentile(sample, 99.5) if len(sample) else 1 for sample in samples.values()
        )
        step = int(longest // 40 + 1)
        for (split, sample), colour in zip(samples.items(), COLOURS, strict=False):
            counts, edges = np.histogram(sample, np.arange(0.5, longest + step, step))
            label = f"{split} ({len(splits[split]):,} questions)"
            axes.stairs(
                100 * counts / max(len(sample), 1), edges, color=colour, lw=1.6, label=label
            )
        axes.set(xlabel=f"{name.capitalize()} length in tokens", ylabel="% of questions")
    for index, features in enumerate(splits.values()):
        shares = {
            name: 100 * len(rows) / len(features) for name, rows in group_by_type(features).items()
        }
        indices = np.arange(len(shares)) + 0.4 * (index - (len(splits) - 1) / 2)
        types.barh(indices, list(shares.values()), 0.4, color=COLOURS[index])
        types.set_yticks(range(len(shares)), list(shares))
    types.set(xlabel="% of questions")
    types.invert_yaxis()
    return _add_legend(figure, histograms[0])


def plot_intervals_by_group(
    title: str, groups: Groups, series: dict[str, dict[str, list[Estimate]]], zero: bool = False
) -> Figure:
    """series: for each run, and in it each metric, one estimate per group."""
    metrics = list(next(iter(series.values())))
    figure, panels = _create_panels(len(metrics), 1.2 + 0.3 * len(groups), shared=True)
    for axes, metric in zip(panels, metrics, strict=True):
        for index, (name, estimates) in enumerate(series.items()):
            mean, low, high = np.transpose(estimates[metric])
            indices = np.arange(len(groups)) + 0.3 * (index - (len(series) - 1) / 2)
            colour = "black" if zero else COLOURS[index]
            axes.hlines(indices, low, high, colour)
            axes.plot(mean, indices, MARKERS[index], color=colour, ms=5, label=name)
        axes.set_xlabel(metric)
        if zero:
            axes.axvline(0, color=GREY, lw=1)
    labels = [f"{name} (n = {len(rows):,})" for name, rows in groups.items()]
    panels[0].set_yticks(range(len(groups)), labels)
    panels[0].set(ylabel=title.capitalize(), ylim=(len(groups) - 0.5, -0.5))
    return _add_legend(figure, panels[0])


def plot_training_curves(runs: Sequence[Outcomes]) -> Figure:
    figure, panels = _create_panels(4)
    for outcomes, colour, marker in zip(runs, COLOURS, MARKERS, strict=False):
        if not (directory := outcomes.run.directory):
            continue
        examples, losses = outcomes.training_curve
        panels[0].plot(examples / 1000, losses, color=colour, lw=1, label=outcomes.name)
        evaluations = directory.read_metrics().get("evaluations", [])
        for axes, metric in zip(panels[1:], ("NLL", "F1", "span_F1"), strict=True):
            thousands = [evaluation["examples"] / 1000 for evaluation in evaluations]
            values = [evaluation.get(metric, np.nan) for evaluation in evaluations]
            axes.plot(thousands, values, marker=marker, ms=4, color=colour)
    for axes, title in zip(
        panels, ("Training NLL", "Dev NLL", "Dev F1", "Dev span F1"), strict=True
    ):
        axes.set(title=title, xlabel="Thousands of examples")
        axes.set_xlim(left=0, right=max(panel.dataLim.x1 for panel in panels[:2]) * 1.05 + 1e-3)
    return _add_legend(figure, panels[0])


def plot_threshold_curves(runs: Sequence[Outcomes]) -> Figure:
    figure, (axes,) = _create_panels(1)
    for outcomes, colour, marker in zip(runs, COLOURS, MARKERS, strict=False):
        if outcomes.run.settings.abstains:
            curve = compute_f1_by_threshold(outcomes.features, outcomes.predictions)
            score, best = outcomes.scores["F1"].mean(), THRESHOLDS[curve.argmax()]
            label = f"{outcomes.name}: {score:.2f} as run, {curve.max():.2f} at {best:.1f}"
            axes.plot(THRESHOLDS, curve, color=colour, label=label)
            axes.plot(outcomes.run.decoding.threshold, score, marker, color=colour)
    axes.axhline(
        100 * (~runs[0].features.answerable).mean(), color=GREY, ls=":", label="Always abstaining"
    )
    axes.set(xlabel="Threshold on log p(best span) − log p(no answer)", ylabel="F1")
    return _add_legend(figure, axes)


def plot_reliability_diagrams(runs: Sequence[Outcomes]) -> Figure:
    figure, (spans, no_answer) = _create_panels(2, 4.6)
    for outcomes, colour, marker in zip(runs, COLOURS, MARKERS, strict=False):
        right, answered = outcomes.scores["F1"] >= 100 * MIN_CORRECT_F1, outcomes.answered
        claims = {spans: (outcomes.span_probabilities[answered], right[answered])}
        if outcomes.run.settings.abstains:
            claims[no_answer] = (outcomes.no_answer_probabilities, ~outcomes.features.answerable)
        for axes, (probabilities, happened) in claims.items():
            if len(probabilities):
                bins = compute_reliability(probabilities, happened)
                label = f"{outcomes.name}: calibration error {bins.calibration_error:.3f}"
                axes.plot(bins.claimed, bins.observed, color=colour, label=label)
                sizes = 8 + 200 * bins.counts / len(probabilities)
                axes.scatter(bins.claimed, bins.observed, sizes, colour, marker=marker)
    spans.set(xlabel="Score, for the answers given", ylabel="Share with F1 of at least 0.5")
    no_answer.set(
        xlabel="Score of no answer, for all questions", ylabel="Share that is unanswerable"
    )
    for axes in (spans, no_answer):
        axes.plot([0, 1], [0, 1], ":", color=GREY, label="Perfectly calibrated")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1))
    return figure
