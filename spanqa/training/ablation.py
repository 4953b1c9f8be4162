"""Jiang and Yin's Table 1: each row adds one part to the row above."""

from typing import NamedTuple

from spanqa.args import TrainArgs
from spanqa.evaluation.tables import format_markdown
from spanqa.models.hybrid import TABLE_1_FLAGS
from spanqa.runs.directory import RunDirectory
from spanqa.training.sweep import ensemble_runs, make_seed_variants, train_variants


class Row(NamedTuple):
    name: str
    title: str
    published_f1: float
    published_em: float


ROWS = [
    Row("bidaf", "BiDAF", 60.61, 57.52),
    Row("characters", "+ characters", 62.66, 59.35),
    Row("tags", "+ POS and NER", 62.78, 59.10),
    Row("qanet", "+ QANet block", 63.90, 60.28),
    Row("matches", "+ exact match", 65.44, 62.31),
]
FULL_MODEL = Row("seed", "+ self-matching", 66.88, 63.75)
ENSEMBLE = Row("ensemble", "Ensemble", 68.18, 65.35)
COLUMNS = ["Model", "Examples", "Minutes", "F1", "EM", "Span F1", "NLL", "Their F1", "Their EM"]


def run_ablation(recipe: TrainArgs, argv: list[str], num_seeds: int) -> str:
    """Train what is not yet trained, and return the table in Markdown."""
    reduced = {
        row.name: [word for flag in TABLE_1_FLAGS[parts:] for word in (f"--{flag}", "False")]
        for parts, row in enumerate(ROWS)
    }
    # The full model goes first: it takes longest, and shows at once if the features lack tags.
    runs = train_variants(recipe, argv, make_seed_variants(recipe, num_seeds) | reduced)
    seeds, others = runs[:num_seeds], runs[num_seeds:]

    lines = [COLUMNS]
    for row, run in zip([*ROWS, FULL_MODEL], [*others, seeds[0]], strict=True):
        lines.append(_format_run_cells(row, RunDirectory(run)))
    if num_seeds > 1:
        ensemble = ENSEMBLE._replace(title=f"Ensemble of {num_seeds} (theirs of 6)")
        lines.append(_format_cells(ensemble, ["", ""], ensemble_runs(recipe, seeds, "dev").metrics))
    return format_markdown(lines)


def _format_run_cells(row: Row, directory: RunDirectory) -> list[str]:
    """The whole run's cost, with its best checkpoint's scores."""
    metrics = directory.read_metrics()
    last = metrics["evaluations"][-1]
    return _format_cells(row, [f"{last['examples']:,}", f"{last['minutes']:.0f}"], metrics["best"])


def _format_cells(row: Row, cost: list[str], metrics: dict[str, float]) -> list[str]:
    scores = [metrics.get(name) for name in ("F1", "EM", "span_F1", "NLL")]
    scores += [row.published_f1, row.published_em]
    return [row.title, *cost, *("" if score is None else f"{score:.2f}" for score in scores)]
