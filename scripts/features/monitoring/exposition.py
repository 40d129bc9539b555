"""Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    value: float


def render(samples: Iterable[Sample]) -> str:
    def line(sample: Sample) -> str:
        labels = ",".join(
            f'{key}="{text.translate(_ESCAPES)}"' for key, text in sample.labels.items() if text
        )
        return f"{sample.name}{{{labels}}} {float(sample.value)!r}\n"

    return "".join(map(line, sorted(samples, key=lambda sample: sample.name)))
