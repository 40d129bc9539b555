"""Takes nodes for a test, and tells their lifecycles what it found."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from .. import slurm
from ..contract import lifecycle
from ..contract.lifecycle import Lifecycle, Owner
from ..engine import lifecycles
from ..layout import SPARES
from . import scheduler
from .request import Request
from .rounds import Outcome, Team

_POLL_SECONDS = 1.0
_ANSWER_SECONDS = 60.0


def held_by_others(node: Lifecycle) -> str:
    """The reason of a hold that no test can lift, if the node has one."""
    others = [owner for owner in Owner if owner in node.holds and owner not in (Owner.GATE, Owner.HEALTH)]
    return lifecycle.as_reason(others[0], node.holds[others[0]].detail) if others else ""


def usable(node: slurm.NodeState | None) -> bool:
    return node is not None and node.responding and not node.drained


def reserved_by_others(states: Mapping[str, slurm.NodeState]) -> set[str]:
    """Spares do not count: one can be tested, and can be a partner."""
    if reserved := {name for name, node in states.items() if "RESERVED" in node.states}:
        reserved -= slurm.reserved_nodes(SPARES) or set()
    return reserved | {name for name, node in states.items() if "MAINTENANCE" in node.states}


def free(names: Sequence[str], states: Mapping[str, slurm.NodeState]) -> list[str]:
    return [name for name in names if usable(states.get(name)) and not states[name].busy]


class Entrants(NamedTuple):
    """One group's nodes to test, and the proven nodes borrowed to test them with."""

    testing: list[str]
    partners: list[str]

    def awaited(self, states: Mapping[str, slurm.NodeState]) -> list[str]:
        """Partners are worth waiting for only if a node would otherwise be alone."""
        alone = len(self.testing) == 1 and not free(self.partners, states)
        return self.testing + self.partners if alone else self.testing


def release_stale_reservation(say: Callable[[str], None]) -> None:
    """Undoes what a killed run left."""
    if scheduler.has_reservation():
        say(f"Removing the reservation {scheduler.RESERVATION}, left by an interrupted run")
        hand_back({}, ())


def take(
    request: Request, groups: Sequence[Entrants], say: Callable[[str], None]
) -> dict[str, slurm.NodeState]:
    """Reserves nodes that passed the host checks, and waits for them. Returns the states after the wait."""
    testing = [name for group in groups for name in group.testing]
    if testing:
        partners = [name for group in groups for name in group.partners]
        # If this process dies the reservation stays, and so unproven nodes stay closed.
        slurm.reserve(scheduler.RESERVATION, [*testing, *partners], request.settings.user)
        with lifecycles.editing() as current:
            current.lift(testing, Owner.HEALTH)
            current.apply(testing, partial(lifecycle.trial, is_on=True))
    began, limit, has_told = time.monotonic(), request.settings.queue_wait, False
    while True:
        states = slurm.nodes()
        waited = time.monotonic() - began
        nodes = [states[name] for group in groups for name in group.awaited(states) if name in states]
        busy = [node.name for node in nodes if node.busy and waited < limit]
        silent = [node.name for node in nodes if not node.responding and waited < _ANSWER_SECONDS]
        if not busy and not silent:
            return states
        if busy and not has_told:
            say(f"Waiting up to {limit} s for running jobs to end on {len(busy)} of the nodes")
            has_told = True
        time.sleep(_POLL_SECONDS)


def hand_back(
    outcomes: Mapping[str, Outcome], unhealthy: Collection[str], failed_pairs: Sequence[Team] = ()
) -> set[str]:
    """Returns the suspects that stay in service.

    Those have a current pass, and were in no failed pair of proven nodes. So a new node, or a fault of the
    test itself, closes no proven one. If a drain fails the reservation stays, so that no unproven one opens.
    """
    with lifecycles.editing() as current:
        current.apply(current.nodes, partial(lifecycle.trial, is_on=False))
        proven = {
            name
            for name, node in current.nodes.items()
            if node.has_current_pass and Owner.GATE not in node.holds
        }
        spared = proven - {name for pair in failed_pairs if proven.issuperset(pair) for name in pair}
        for name in outcomes.keys() & current.nodes.keys():
            node, (status, reason, _) = current.nodes[name], outcomes[name]
            if name in unhealthy:
                current.hold([name], Owner.HEALTH, reason)
            elif status == "passed":
                current.nodes[name] = lifecycle.passed(node, time.time())
            elif status == "bad" or (status == "suspect" and name not in spared):
                current.nodes[name] = lifecycle.failed(node, reason, time.time(), is_to_blame=status == "bad")
    if scheduler.has_reservation():
        scheduler.release()
    return {name for name, outcome in outcomes.items() if outcome.status == "suspect" and name in spared}
