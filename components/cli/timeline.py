"""The last deploy's timeline, from the bastion's record of its stages and Pulumi's of the launches. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from itertools import pairwise, takewhile
from typing import Any

from ..scripts.contract import stages
from ..scripts.contract.monitoring import launch_time
from ..scripts.contract.results import StageTime

_ORDER = {stage.name: place for place, stage in enumerate(stages.STAGES)}
_LAUNCH = "launch"
# Stages further apart than this belong to two runs of `up`, unless nodes were waiting in between.
_PAUSE_SECONDS = 1800
_NOTABLE_LAG_SECONDS = 10


@dataclass(frozen=True)
class Row:
    stage: str
    start: float
    """Seconds after the first row's."""
    seconds: float
    gpu_minutes: float
    note: str = ""


@dataclass(frozen=True)
class Timeline:
    began: float
    rows: list[Row]
    gpus: int
    gpu_minutes: float
    """From each new node's launch to the end of the last stage, with the pauses between stages."""
    validated: bool
    is_waiting: bool

    @property
    def seconds(self) -> float:
        return max(row.start + row.seconds for row in self.rows)

    @property
    def headline(self) -> str:
        began = f"{datetime.fromtimestamp(self.began, UTC):%Y-%m-%d %H:%M} UTC"
        took = f"The last deploy began at {began} and took {_clock(self.seconds)}."
        if not self.gpus:
            return f"{took} No GPU waited for it."
        until = "validation" if self.validated else "the end of its last stage"
        until += ", and they are waiting still" * (self.is_waiting and not self.validated)
        return (
            f"{took} {self.gpus:,} GPUs waited {self.gpu_minutes:,.0f} GPU-minutes, from launch to {until}."
        )

    def document(self) -> dict[str, Any]:
        stages = [
            {
                "stage": r.stage,
                "start": r.start,
                "seconds": r.seconds,
                "gpuMinutes": r.gpu_minutes,
                "note": r.note,
            }
            for r in self.rows
        ]
        totals = {"seconds": self.seconds, "gpus": self.gpus, "gpuMinutes": self.gpu_minutes}
        return {"began": self.began, **totals, "validated": self.validated, "stages": stages}

    def text(self) -> str:
        line = "{:<16}  {:>8}  {:>8}  {:>11}  {}".format
        rows = [line(*_cells(row)).rstrip() for row in self.rows]
        return "\n".join(
            [line("STAGE", "START", "TOOK", "GPU-MINUTES", "").rstrip(), *rows, "", self.headline]
        )

    def html(self) -> str:
        """For the validation report, whose style sheet it uses."""
        rows, whole = [], self.seconds or 1
        for row in self.rows:
            *figures, note = map(escape, _cells(row))
            tone = "bad" if row.note.startswith("failed") else "oneNode"
            place = f"left:{row.start / whole:.1%};width:{row.seconds / whole:.1%};min-width:1px"
            rows.append(
                f'<tr class="{tone}"><td>{"<td>".join(figures)}'
                f'<td style="width:50%"><span class="bar"><i style="{place}"></i></span>{note}'
            )
        head = "<tr><th>Stage<th>Start<th>Took<th>GPU-minutes<th>"
        return f"<h2>Timeline</h2><p>{escape(self.headline)}</p><table>{head}{''.join(rows)}</table>"


def launch_times(resources: Sequence[Mapping[str, Any]], urns: Mapping[str, str]) -> dict[str, float]:
    """By node."""
    created = {resource["urn"]: resource.get("outputs", {}).get("timeCreated") for resource in resources}
    return {name: launched for name, urn in urns.items() if (launched := launch_time(created[urn]))}


def last_deploy(entries: Sequence[StageTime], launched: Mapping[str, float]) -> Timeline | None:
    """The stages since the deploy before, with any `up` that failed on the way: its GPUs went on waiting."""
    if not entries:
        return None
    latest, earlier = _latest(entries)
    gpus: dict[str, int] = {}
    since: dict[str, float] = {}
    for index, entry in enumerate(latest):
        # A reimaged node keeps the date of its launch, and has waited since it was drained.
        drained = [before.ended for before in latest[:index] if before.stage == stages.DRAIN.name]
        for name in entry.waiting.keys() - gpus.keys():
            is_new = launched.get(name, 0) > earlier
            since[name] = min(launched[name] if is_new else [entry.began, *drained][-1], entry.began)
            gpus[name] = entry.waiting[name]

    def waited(start: float, end: float) -> float:
        return sum(count * max(0, end - max(start, since[name])) for name, count in gpus.items()) / 60

    spans = [(entry.began, entry.ended, entry.stage, _note(entry)) for entry in latest]
    contact = next((entry.began for entry in latest if entry.waiting), 0)
    if since and min(since.values()) < contact:
        spans.append((min(since.values()), contact, _LAUNCH, ""))
    began, ended = min(span[0] for span in spans), max(span[1] for span in spans)
    rows = [
        Row(stage, start - began, end - start, waited(start, end), note)
        for start, end, stage, note in sorted(spans)
    ]
    total = (sum(gpus.values()), waited(began, ended))
    return Timeline(began, rows, *total, _is_validation(latest[-1]), _is_anyone_waiting(latest))


def _is_anyone_waiting(entries: Sequence[StageTime]) -> bool:
    return any(each.waiting for each in takewhile(lambda each: not each.ends_wait, reversed(entries)))


def _is_validation(entry: StageTime) -> bool:
    return entry.stage == stages.VALIDATION.name and entry.passed


def _latest(entries: Sequence[StageTime]) -> tuple[Sequence[StageTime], float]:
    """The last deploy's entries, and when the deploy before it ended."""
    first, earlier, busy_until = 0, 0.0, 0.0
    for index, (before, entry) in enumerate(pairwise(entries), 1):
        busy_until = max(busy_until, before.ended)
        paused = entry.began - busy_until > _PAUSE_SECONDS
        starts_over = before.passed and _ORDER.get(entry.stage, 0) <= _ORDER.get(before.stage, 0)
        is_anyone_waiting = bool(entry.waiting) or _is_anyone_waiting(entries[first:index])
        if _is_validation(before) or ((paused or starts_over) and not is_anyone_waiting):
            first, earlier = index, busy_until
    return entries[first:], earlier


def _note(entry: StageTime) -> str:
    name, lag = max(entry.slowest.items(), key=lambda item: item[1], default=("", 0))
    notes = ["failed"] * (not entry.passed)
    return "; ".join(notes + [f"{name} ended {_clock(lag)} after most"] * (lag >= _NOTABLE_LAG_SECONDS))


def _cells(row: Row) -> tuple[str, str, str, str, str]:
    return row.stage, _clock(row.start), _clock(row.seconds), f"{row.gpu_minutes:,.0f}", row.note


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
