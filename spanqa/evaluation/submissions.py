"""The leaderboard CSV and the official predictions JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from spanqa.data.files import open_atomic, read_text, translate_json_errors, write_json
from spanqa.data.tables import read_table
from spanqa.errors import require

HEADER = ["Id", "Predicted"]


def write_submission(path: Path, predictions: dict[str, str]) -> None:
    """Answers are verbatim, with no guard against spreadsheet formulas: a scorer reads them."""
    text = io.StringIO()
    csv.writer(text).writerows([HEADER, *sorted(predictions.items())])
    with open_atomic(path) as file:
        file.write(text.getvalue().encode())


def write_predictions(path: Path, predictions: dict[str, str]) -> None:
    """In the format that the suffix names."""
    (write_submission if path.suffix.lower() == ".csv" else write_json)(path, predictions)


def is_predictions_file(path: Path) -> bool:
    """Not a question file of one row, nor a user's table with further columns."""
    is_json = (text := read_text(path)).lstrip().startswith("{")
    is_ours = is_json or text.splitlines()[0] == ",".join(HEADER)
    return is_ours and "question" not in map(str.lower, read_predictions(path))


def read_predictions(path: Path) -> dict[str, str]:
    """Read answers by id from either format."""
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        return _parse_submission(text, path)
    predictions = _read_json_by_id(path)
    require(
        isinstance(predictions, dict)
        and all(isinstance(value, str) for value in predictions.values()),
        f'{path} must map each question id to its answer text, with "" for no answer.',
    )
    return predictions


def read_na_probs(path: Path) -> dict[str, float]:
    na_probs = _read_json_by_id(path)
    require(
        isinstance(na_probs, dict)
        and all(isinstance(p, int | float) and not math.isnan(p) for p in na_probs.values()),
        f"{path} must map each question id to its no-answer probability, as na_probs.json does.",
    )
    return na_probs


def _parse_submission(text: str, path: Path) -> dict[str, str]:
    rows = read_table(text, path, {"id", "predicted"}.issubset, "Id and Predicted")
    return _build_unique_dict(((row["id"].strip(), row["predicted"]) for _, row in rows), path)


def _read_json_by_id(path: Path) -> Any:
    with translate_json_errors(path):
        return json.loads(read_text(path), object_pairs_hook=partial(_build_unique_dict, path=path))


def _build_unique_dict(pairs: Iterable[tuple[str, Any]], path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        require(key not in values, f"{path}: the id {key!r} is repeated. Keep one of its answers.")
        values[key] = value
    return values
