"""A plan as JSON. Every later release must go on reading what versions 1 and 2 wrote."""

import hashlib
import json
import math
from typing import Any

import numpy as np

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.codes import PRIMITIVE_POLYNOMIALS, Block, Layout

FORMAT = "sklearn_noisy.RepetitionPlan"
_FIELDS = {1: {"format", "version", "threshold", "columns", "sha256"}}
_FIELDS[2] = _FIELDS[1] | {"stride", "blocks"}
_VERSION_1_COLUMN = ("name", "low", "high", "copies")
# What an editor may put in front, as it reads in UTF-8 and in a Windows code page.
_BYTE_ORDER_MARKS = "\ufeff\xef\xbb\xbf"


def write_plan(levels: Levels, layout: Layout, names: tuple[str, ...] | None) -> str:
    """Write the lowest version that holds the plan, with a line for each column and block."""
    groups = np.split(layout.copies, levels.widths.cumsum()[:-1])
    parts = zip(names or [None] * len(groups), levels.to_records(), groups, strict=True)
    columns = [{"name": name, **record, "copies": group.tolist()} for name, record, group in parts]
    head = {"format": FORMAT, "version": 1, "threshold": levels.threshold}
    if levels.is_plain and not layout.blocks and layout.stride == 1:
        lists = {"columns": [{key: each[key] for key in _VERSION_1_COLUMN} for each in columns]}
    else:
        head |= {"version": 2, "stride": layout.stride}
        lists = {"columns": columns, "blocks": [_block_record(each) for each in layout.blocks]}
    head["sha256"] = _digest(head | lists)
    sections = [json.dumps(head)[:-1]]
    for key, records in lists.items():
        lines = ",".join(f"\n  {json.dumps(record)}" for record in records)
        sections.append(f' "{key}": [{lines}\n]')
    return ",\n".join(sections) + "}\n"


def read_plan(text: str | bytes) -> dict[str, Any]:
    """Return the arguments of the plan's constructor, which checks that they fit together."""
    try:
        plan = json.loads(text.lstrip(_BYTE_ORDER_MARKS) if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The plan is truncated or is not JSON: {error}.") from None
    if not isinstance(plan, dict) or plan.get("format") != FORMAT:
        raise ValueError(f'This is not a storage plan: its "format" is not "{FORMAT}".')
    version = plan.get("version")
    if type(version) is int and version > max(_FIELDS):
        raise ValueError(
            f"The plan has format version {version}, but this release reads only up to version "
            f"{max(_FIELDS)}. Upgrade sklearn_noisy."
        )
    try:
        _require(type(version) is int and version in _FIELDS, f"its version is {version!r}")
        return _read_fields(plan)
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"The plan was edited or damaged: {error}") from None


def _read_fields(plan: dict) -> dict[str, Any]:
    fields = _FIELDS[plan["version"]]
    _require(plan.keys() == fields, f"its fields are not {sorted(fields)}")
    columns, blocks, threshold = plan["columns"], plan.get("blocks", []), plan["threshold"]
    _require(isinstance(columns, list) and columns, "it has no list of columns")
    _require(isinstance(blocks, list), "it has no list of blocks")
    _require(threshold is None or _is_finite(threshold), "its threshold is not a number")
    stride = plan.get("stride", 1)
    _require(_are_whole([stride]), "its stride is not a count")
    for place, column in enumerate(columns):
        _require(_is_column(column, plan["version"]), f"column {place} is not valid")
    for place, block in enumerate(blocks):
        _require(_is_block(block), f"block {place} is not valid")
    names = [column["name"] for column in columns]
    _require(len(set(map(type, names))) == 1, "only some columns have names")
    _require(plan.pop("sha256") == _digest(plan), "its checksum does not match")

    copies, records = [], []
    for column in columns:
        copies += (counts := column.pop("copies"))
        del column["name"]
        implied = {"kind": "even", "width": len(counts), "missing": False}
        records.append(implied | column if plan["version"] == 1 else column)
    return {
        "levels": Levels.from_records(records, None if threshold is None else float(threshold)),
        "copies": copies,
        "feature_names": None if names[0] is None else names,
        "blocks": [(block["bits"], block["strength"]) for block in blocks],
        "stride": stride,
    }


def _block_record(block: Block) -> dict[str, Any]:
    code = block.code
    field = PRIMITIVE_POLYNOMIALS[code.degree]
    return {
        "strength": code.strength,
        "field": field,
        "n_checks": code.n_checks,
        "bits": block.bits.tolist(),
    }


def _digest(plan: dict) -> str:
    """A hash of the values, so that a tool may reorder the keys, re-indent, or write 1.0 as 1."""
    if plan["version"] == 1:
        columns = [
            [c["name"], *_exact([c["low"], c["high"]]), c["copies"]] for c in plan["columns"]
        ]
        values: Any = [1, _exact(plan["threshold"]), columns]
    else:
        values = _exact(plan)
    text = json.dumps(values, separators=(",", ":"), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _exact(value: Any) -> Any:
    """The same JSON value, with each number as the hexadecimal text of a float."""
    if isinstance(value, dict):
        return {key: _exact(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_exact(each) for each in value]
    return (value + 0.0).hex() if type(value) in (int, float) else value


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"{fault}.")


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _are_whole(values: Any) -> bool:
    """Tell whether this is a list of whole numbers, each small enough for a decoder in C."""
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**31 for n in values)


def _is_column(column: Any, version: int) -> bool:
    return (
        isinstance(column, dict)
        and (version > 1 or column.keys() == set(_VERSION_1_COLUMN))
        and isinstance(column.get("name", 0), str | None)
        and _are_whole(column.get("copies"))
    )


def _is_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and _are_whole(block.get("bits"))
        and _are_whole([block.get("strength")])
        and block == _block_record(Block(np.array(block["bits"]), block["strength"]))
    )
