"""Stores the nodes' lifecycles, and is the one place that turns them into Slurm's state.

They have a file and a lock of their own, since a stage can wait for hours while health and admins go on.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Callable

from .. import slurm
from ..contract import lifecycle
from ..contract.lifecycle import Kind, Lifecycle, Owner
from ..migrations import lifecycles_v1
from . import stored

_FILE, _VERSION = "lifecycles.json", 1
SEAL = "oci-slurm-maintenance"
"""The reservation of the nodes that must stay empty. Unlike a drain, it outlasts an admin's resume."""


@dataclass
class Lifecycles:
    requires_pass: bool = True
    nodes: dict[str, Lifecycle] = field(default_factory=dict)

    @property
    def has_orphans(self) -> bool:
        """If no process is at work on the nodes, one has left something behind."""
        return any(node != lifecycle.orphaned(node) for node in self.nodes.values())

    def apply(self, names: Iterable[str], event: Callable[[Lifecycle], Lifecycle]) -> None:
        self.nodes.update({name: event(self.nodes[name]) for name in names if name in self.nodes})

    def hold(self, names: Iterable[str], owner: Owner, detail: str, kind: Kind = Kind.FAULT) -> None:
        self.apply(names, lambda node: lifecycle.hold(node, owner, detail, time.time(), kind))

    def lift(self, names: Iterable[str], owner: Owner) -> None:
        self.apply(names, lambda node: lifecycle.lift(node, owner))


@contextmanager
def editing() -> Iterator[Lifecycles]:
    """Takes in what Slurm shows, lets the caller change the lifecycles, stores them, and has Slurm follow."""
    stored.require_volume()
    # For root alone, since anybody who can open a file can lock it.
    with os.fdopen(os.open(stored.FOLDER / ".lifecycles.lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        states, before = slurm.nodes(), stored.load(_FILE, Lifecycles, _VERSION)
        current = as_of_now(states)
        were_on_trial = {name for name, node in current.nodes.items() if node.on_trial}
        yield current
        if current != before:
            stored.save(_FILE, current, _VERSION)
        _update_slurm(current, states, were_on_trial)


def as_of_now(states: Mapping[str, slurm.NodeState]) -> Lifecycles:
    """With what Slurm shows taken in. It stores nothing."""
    current = stored.load(_FILE, Lifecycles, _VERSION) or Lifecycles(
        *lifecycles_v1.derive(stored.FOLDER, states)
    )
    for name in current.nodes.keys() & states.keys():
        node, seen = current.nodes[name], states[name].seen
        current.nodes[name] = lifecycle.observed(node, seen, current.requires_pass, time.time())
    return current


def read() -> Lifecycles:
    """As last stored. It needs neither Slurm nor room on the volume."""
    return stored.load(_FILE, Lifecycles, _VERSION) or Lifecycles()


def reconcile() -> Lifecycles:
    with editing() as current:
        return current


def _update_slurm(
    current: Lifecycles, states: Mapping[str, slurm.NodeState], were_on_trial: set[str]
) -> None:
    updates = defaultdict(list)
    for name, node in current.nodes.items():
        if state := states.get(name):
            reason = lifecycle.correction(node, state.seen, current.requires_pass)
            starts_trial = node.on_trial and name not in were_on_trial
            if starts_trial and state.seen.down and not lifecycle.drain_reason(node, current.requires_pass):
                updates["RESUME", ""].append(name)
            elif reason == "" and state.seen.down:
                # Unlike RESUME, UNDRAIN leaves a dead node down. It would keep the reason of the lifted hold.
                updates["UNDRAIN", lifecycle.NOT_RESPONDING].append(name)
            elif reason is not None:
                updates["DRAIN" if reason else "UNDRAIN", reason].append(name)
    # Sorted, so that a controller that stops answering half-way has had the drains.
    for (new_state, reason), names in sorted(updates.items()):
        slurm.update(names, new_state, reason)
    to_seal = {name for name, node in current.nodes.items() if node.must_stay_empty and name in states}
    if to_seal or any("MAINTENANCE" in state.states for state in states.values()):
        slurm.keep_reserved(SEAL, to_seal, "MAINT")
