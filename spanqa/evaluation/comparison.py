"""A table of runs: the settings in which they differ, and their scores. It imports no torch."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from spanqa.args import TrainingConfig
from spanqa.errors import require
from spanqa.evaluation.tables import format_csv, format_latex, format_markdown
from spanqa.runs.records import SETTINGS_FILE, read_metrics, read_stored_settings

log = logging.getLogger(__name__)

METRICS = {"F1": "F1", "EM": "EM", "AvNA": "AvNA", "span_F1": "Span F1", "NLL": "NLL"}
FORMATTERS = {"markdown": format_markdown, "csv": format_csv, "latex": format_latex}
FINGERPRINT_LENGTH = 7


class RunSummary(NamedTuple):
    name: str
    settings: dict[str, str]  # all that makes it another experiment, so not the seed
    seed: int
    best: dict[str, float]


def compare_runs(paths: Sequence[Path], table_format: str) -> str:
    require(paths, "Name at least one run directory, such as save/train/NAME-01.")
    runs = list(
        filter(None, map(_summarize_run, {path.resolve(): path for path in paths}.values()))
    )
    require(runs, "None of these runs has been evaluated yet.")
    groups: dict[frozenset[tuple[str, str]], list[RunSummary]] = defaultdict(list)
    for run in runs:
        groups[frozenset(run.settings.items())].append(run)
    values: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for name, value in run.settings.items():
            values[name].add(value)
    differing = [name for name in values if len(values[name]) > 1]

    suffixes = ["", " SD"] if table_format == "csv" else [""]
    table = [["Run", *differing, "Seeds", *(m + end for m in METRICS.values() for end in suffixes)]]
    for group in groups.values():
        names = list(dict.fromkeys(run.name for run in group))
        prefix = os.path.commonprefix(names)  # noqa: RUF071 (These are names, not paths.)
        row = [prefix + "*" * (len(names) > 1)]
        row += [group[0].settings.get(name, "") for name in differing]
        # Reruns of one seed are no independent samples, so only the last named counts.
        samples = {run.seed: run.best for run in group}.values()
        row.append(str(len(samples)))
        for metric in METRICS:
            cells = _format_statistics([best[metric] for best in samples if metric in best])
            row += cells if table_format == "csv" else [" ± ".join(filter(None, cells))]
        table.append(row)
    return FORMATTERS[table_format](table)


def _format_statistics(scores: list[float]) -> list[str]:
    """The mean and the sample standard deviation, where there are enough scores."""
    return [f"{fmean(scores):.2f}" if scores else "", f"{stdev(scores):.2f}" if scores[1:] else ""]


def _summarize_run(path: Path) -> RunSummary | None:
    require(
        (path / SETTINGS_FILE).is_file(),
        f"{path} is not a run directory. Name runs such as save/train/NAME-*.",
    )
    stored, metrics = read_stored_settings(path / SETTINGS_FILE), read_metrics(path)
    if not metrics:
        log.warning(f"Left out {path}, which has not been evaluated yet.")
        return None
    fingerprints = dict.fromkeys(["--load_path", "--teacher"]) | stored["features"]
    fingerprints["model_file"] = stored["launch"].get("model_file_sha256")
    settings = {"architecture": "hybrid"} | stored["model"]
    settings |= asdict(TrainingConfig()) | stored["training"]  # Older runs lack some.
    settings |= {k.lstrip("-"): v and v[:FINGERPRINT_LENGTH] for k, v in fingerprints.items()}
    settings["finished"], seed = metrics["finished"], settings.pop("seed")
    texts = {name: str(value) for name, value in settings.items()}
    return RunSummary(path.resolve().name, texts, seed, metrics["best"])
