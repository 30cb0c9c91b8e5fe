"""A plan as JSON. Every later release must go on reading what version 1 wrote."""

import hashlib
import json
import math
from typing import Any

import numpy as np

from sklearn_noisy.encoding.formats import MAX_WIDTH, Levels

FORMAT, VERSION = "sklearn_noisy.RepetitionPlan", 1
_FIELDS = {"format", "version", "threshold", "columns", "sha256"}
_COLUMN_FIELDS = {"name", "low", "high", "copies"}

Contents = tuple[Levels, np.ndarray, list[str] | None]


def write_plan(levels: Levels, copies: np.ndarray, names: tuple[str, ...] | None) -> str:
    """One line a column, so that plans can be read and compared."""
    groups = np.split(copies, levels.widths.cumsum()[:-1])
    columns = [
        {"name": name, "low": float(low), "high": float(high), "copies": group.tolist()}
        for name, low, high, group in zip(
            names or [None] * len(groups), levels.low, levels.high, groups, strict=True
        )
    ]
    head = {"format": FORMAT, "version": VERSION, "threshold": levels.threshold}
    head["sha256"] = _digest({**head, "columns": columns})
    lines = ",\n".join(f"  {json.dumps(column)}" for column in columns)
    return f'{json.dumps(head)[:-1]},\n "columns": [\n{lines}\n]}}\n'


def read_plan(text: str | bytes) -> Contents:
    try:
        plan = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The plan is truncated or is not JSON: {error}.") from None
    if not isinstance(plan, dict) or plan.get("format") != FORMAT:
        raise ValueError(f'This is not a repetition plan: its "format" is not "{FORMAT}".')
    version = plan.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"The plan has format version {version}, but this release reads only up to version "
            f"{VERSION}. Upgrade sklearn_noisy."
        )
    _require(type(version) is int and version == VERSION, f"its version is {version!r}")
    _require(plan.keys() == _FIELDS, f"its fields are not {sorted(_FIELDS)}")
    columns, threshold = plan["columns"], plan["threshold"]
    _require(isinstance(columns, list) and columns, "it has no list of columns")
    _require(threshold is None or _is_number(threshold), "its threshold is not a number")
    for place, column in enumerate(columns):
        _require(_is_column(column, threshold), f"column {place} is not valid")
    names = [column["name"] for column in columns]
    _require(len(set(map(type, names))) == 1, "only some columns have names")
    _require(plan.pop("sha256") == _digest(plan), "its checksum does not match")

    low, high = (np.array([column[end] for column in columns], float) for end in ("low", "high"))
    widths = np.array([len(column["copies"]) for column in columns])
    copies = np.concatenate([column["copies"] for column in columns])
    levels = Levels(low, high, widths, None if threshold is None else float(threshold))
    return levels, copies, None if names[0] is None else names


def _digest(plan: dict) -> str:
    """A hash of the values, so that a tool may reorder the keys, re-indent, or write 1.0 as 1."""

    def exact(number: float | None) -> str | None:
        return None if number is None else (number + 0.0).hex()

    columns = [[c["name"], exact(c["low"]), exact(c["high"]), c["copies"]] for c in plan["columns"]]
    text = json.dumps([plan["version"], exact(plan["threshold"]), columns], separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"The plan was edited or damaged: {fault}.")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= np.finfo(float).max.item()


def _is_column(column: Any, threshold: float | None) -> bool:
    return (
        isinstance(column, dict)
        and column.keys() == _COLUMN_FIELDS
        and isinstance(column["name"], str | None)
        and _is_number(column["low"])
        and _is_number(column["high"])
        and 0 <= float(column["high"]) - float(column["low"]) < math.inf
        and isinstance(column["copies"], list)
        and 1 <= len(column["copies"]) <= (MAX_WIDTH if threshold is None else 1)
        and all(type(count) is int and 0 < count < 2**31 for count in column["copies"])
    )
