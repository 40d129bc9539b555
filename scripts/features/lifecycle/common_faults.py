"""Keeps a group in service through a fault that all its nodes have. See contract/common_faults.py."""

from __future__ import annotations

from collections.abc import Mapping

from ... import slurm
from ...contract.common_faults import MARK, common_check
from ...contract.lifecycle import Owner
from ...engine import lifecycles
from ...engine.common import listed
from ...engine.records import Records


def excuse(records: Records) -> None:
    with lifecycles.editing() as current:
        states = slurm.nodes()
        marks = {name: state.extra for name, state in states.items()}
        for group in {node.group for node in records.nodes.values()}:
            members = [name for name in records.members(group) if name in states and name in current.nodes]
            reporting = {
                name: current.nodes[name]
                for name in members
                if states[name].responding and current.nodes[name].holds.keys() <= {Owner.HEALTH}
                if not current.nodes[name].has_failed_kill
            }
            if check := common_check(reporting, marks):
                slurm.set_extra([name for name in reporting if marks[name] != MARK + check], MARK + check)
                current.lift(reporting, Owner.HEALTH)
            else:
                slurm.set_extra([name for name in members if marks[name].startswith(MARK)], "")


def sentences(states: Mapping[str, slurm.NodeState]) -> list[str]:
    marks = sorted({state.extra for state in states.values() if state.extra.startswith(MARK)})
    return [
        f"{listed([name for name, state in states.items() if state.extra == mark])} all fail the check "
        f"{mark.removeprefix(MARK)}, so the cause lies outside them. They stay in service."
        for mark in marks
    ]
