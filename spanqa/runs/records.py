"""A run's JSON files, checked as they are read. Nothing here imports torch."""

from pathlib import Path
from typing import Any

from spanqa.data.files import check_version, read_json, translate_parse_errors

FORMAT_VERSION = 1
SETTINGS_FILE, METRICS_FILE = "settings.json", "metrics.json"
RESTORE = "Restore it from a copy, or train again."


def read_stored_settings(path: Path) -> dict[str, Any]:
    """Older runs have no "launch" record."""
    stored = read_json(path)
    with translate_parse_errors(path, RESTORE):
        check_version(path, stored["format_version"], FORMAT_VERSION)
        stored = {"launch": {}} | stored
        return stored | {
            key: {**stored[key]} for key in ("model", "training", "features", "launch")
        }


def read_metrics(directory: Path) -> dict[str, Any]:
    """Empty until the first evaluation."""
    path = directory / METRICS_FILE
    if not path.exists():
        return {}
    metrics = read_json(path)
    with translate_parse_errors(path, RESTORE):
        for evaluation in (metrics["best"], metrics["evaluations"][-1], *metrics["evaluations"]):
            sum([evaluation["step"], evaluation["examples"], *evaluation.values()])  # All numbers.
        return metrics | {"finished": bool(metrics["finished"])}
