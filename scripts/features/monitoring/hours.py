"""Where billed GPU-hours go. Pure."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ...contract.lifecycle import Kind, Lifecycle, Owner
from ...contract.results import GpuHours
from ...slurm import NodeState

# Why a node takes no job. The ledger stores these words.
IN_SERVICE = ""
SETTING_UP = "launch, set-up and tests"
FAULT = "faults and repairs"
MAINTENANCE = "maintenance"
LEAVING = "being removed or replaced"
BY_ADMIN = "drained by an admin"
SILENT = "not answering"
SPARE = "kept as spares"
NO_CONTROLLER = "bastion or controller down"
BLOCKED = "jobs took their CPUs or memory"
_BY_OWNER = {
    Owner.ADMIN: BY_ADMIN,
    **dict.fromkeys((Owner.HEALING, Owner.HEALTH, Owner.GATE), FAULT),
    **dict.fromkeys((Owner.REMOVAL, Owner.AUTOPILOT, Owner.REPLACE), LEAVING),
    **dict.fromkeys((Owner.PATCH, Owner.REBOOT, Owner.CHANGE, Owner.SCRATCH), MAINTENANCE),
    Owner.SETUP: SETTING_UP,
}


class Span(NamedTuple):
    """A time in which one instance billed, and stayed in one state."""

    node: str
    gpus: int
    began: float
    ended: float
    reason: str


class Run(NamedTuple):
    """A time in which a job held GPUs. Slurm does not record how many on which node."""

    nodes: tuple[str, ...]
    gpus: int
    began: float
    ended: float
    blocked: int = 0
    """Further GPUs, whose share of the nodes' CPUs or memory it took."""


def why_unavailable(node: Lifecycle | None, state: NodeState | None, is_spare: bool) -> str:
    holds = node.holds if node else {}
    if owner := next((owner for owner in _BY_OWNER if owner in holds), None):
        return FAULT if owner is Owner.SETUP and holds[owner].kind is Kind.FAULT else _BY_OWNER[owner]
    if not node or not state or node.on_trial or state.drained:
        return SETTING_UP
    if not state.responding:
        return SILENT
    return SPARE if is_spare else IN_SERVICE


def _blocked_seconds(gpus: int, changes: list[tuple[float, float, float]]) -> float:
    """A change is a time, and how many more GPUs are held and blocked. A held one is not blocked."""
    total = held = blocked = before = 0.0
    for at, more_held, more_blocked in sorted(changes):
        total += (at - before) * max(0, round(min(blocked, gpus - held), 6))
        held, blocked, before = held + more_held, blocked + more_blocked, at
    return total


def add_up(spans: Iterable[Span], runs: Iterable[Run]) -> tuple[GpuHours, dict[str, float]]:
    """Also the unavailable hours by reason. A job that goes on while its node drains counts as allocated."""
    by_node, left = defaultdict(list), defaultdict[str, float](float)
    for span in sorted(spans, key=lambda span: span.ended):
        by_node[span.node].append(span)
        left[span.reason] += span.gpus * (span.ended - span.began)
    billed, allocated = sum(left.values()), 0.0
    ends = {node: [span.ended for span in own] for node, own in by_node.items()}
    changes = defaultdict[Span, list[tuple[float, float, float]]](list)
    for run in runs:
        for node in by_node.keys() & run.nodes:
            for index in range(bisect.bisect(ends[node], run.began), len(ends[node])):
                span = by_node[node][index]
                if span.began >= run.ended:
                    break
                began, ended = max(span.began, run.began), min(span.ended, run.ended)
                gpus, blocked = run.gpus / len(run.nodes), run.blocked / len(run.nodes)
                allocated += gpus * (ended - began)
                left[span.reason] -= gpus * (ended - began)
                if span.reason == IN_SERVICE:
                    changes[span] += [(began, gpus, blocked), (ended, -gpus, -blocked)]
    left[BLOCKED] = sum(_blocked_seconds(span.gpus, own) for span, own in changes.items())
    idle = max(0.0, left.pop(IN_SERVICE, 0) - left[BLOCKED])
    why = {
        reason: left[reason] / 3600 for reason in sorted(left, key=lambda key: -left[key]) if left[reason] > 0
    }
    return GpuHours(billed / 3600, allocated / 3600, idle / 3600, sum(why.values())), why
