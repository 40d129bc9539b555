"""Rewrites the key table in docs/config.md, and the JSON Schema, from the config models."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from oci_slurm.config import ClusterConfig
from oci_slurm.config.effects import Effect, effect_of
from oci_slurm.config.load import REGION_KEY
from oci_slurm.config.schema import FILE_NAME, stack_schema
from oci_slurm.config.values import Deadline

PAGE = Path(__file__).parents[1] / "docs/config.md"
MARK = "<!-- The rest of this page is written by tools/config_reference.py. -->\n"


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, (), {}):
        return ""
    if isinstance(value, tuple):
        return f"`[{', '.join(value)}]`"
    if typing.get_args(Deadline)[-1] in field.metadata:
        return f"`{value}s`"
    return f"`{json.dumps(value) if isinstance(value, bool) else value}`"


def rows(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each key with its default and its meaning. A plain section has no row of its own."""
    for field in section.model_fields.values():
        key = f"{prefix}{field.alias}"
        kind: Any = field.annotation
        if _is_section(kind):
            yield from rows(kind, f"{key}.")
            continue
        if not field.description:
            raise SystemExit(f"{key} has no docstring. Add one under the field.")
        yield REGION_KEY if key == "region" else key, _default(field), field.description
        if typing.get_origin(kind) is dict and _is_section(item := typing.get_args(kind)[1]):
            yield from rows(item, f"{key}.NAME.")


def _effect(key: str) -> str:
    """Empty for the usual one, which the page gives above the table."""
    effect = effect_of(key)
    return "" if effect is Effect.HOSTS else effect.value


def updated(page: str) -> str:
    table = [
        f"| `{key}` | {default} | {meaning} | {_effect(key)} |"
        for key, default, meaning in rows(ClusterConfig)
    ]
    lines = ["| Key | Default | Meaning | On a running cluster |", "|---|---|---|---|", *table]
    return page[: page.index(MARK)] + MARK + "\n" + "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
    (PAGE.parents[1] / FILE_NAME).write_text(stack_schema())
