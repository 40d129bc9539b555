"""Puts together what the healer decides on."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ... import slurm
from ...contract import common_faults, stages
from ...contract.lifecycle import Owner
from ...engine import detach, job_steps, ssh, timeline
from ...engine.lifecycles import Lifecycles
from ...engine.records import NodeRecord, Records
from ...health.faults import Report
from . import jobs
from .incidents import Incident, Phase
from .probe import Probe
from .world import Job, Node, World


def _own(report: Report | None, state: slurm.NodeState) -> Report | None:
    if not report or not state.extra.startswith(common_faults.MARK):
        return report
    return replace(
        report, faults=tuple(f for f in report.faults if f.finding.check not in common_faults.CHECKS)
    )


def _is_empty(node: NodeRecord, state: slurm.NodeState, listed: Sequence[Job], incident: Incident) -> bool:
    """What Slurm has killed, and is stuck in the driver, does not count once the node has been set down."""
    here = [job for job in listed if node.name in job.nodes]
    if state.busy or any(job.is_running for job in here) or not (state.drained or state.seen.down):
        return False
    with contextlib.suppress(ssh.Unreachable, job_steps.Unknown):
        return {step.partition(".")[0] for step in job_steps.on(node)} <= {*incident.killed}
    return False


def world(
    records: Records,
    probe: Probe,
    current: Lifecycles,
    states: Mapping[str, slurm.NodeState],
    incidents: Sequence[Incident],
) -> World:
    unclosed = {each.node: each for each in incidents if each.is_open}
    faulty = {name for name, report in probe.reports.items() if report.faults}
    held = {name for name, node in current.nodes.items() if Owner.HEALING in node.holds}
    names = (
        {*unclosed, *faulty, *probe.silent_since, *held}
        & states.keys()
        & current.nodes.keys()
        & records.nodes.keys()
    )
    requeued = {r.job: r.user for each in incidents for r in each.rescues if not (r.ended or r.refusal)}
    breaking = {name for name in faulty if any(each.finding.breaks for each in probe.reports[name].faults)}
    listed, nodes = jobs.of_interest(sorted(names), breaking, requeued), {}
    for name in sorted(names):
        record, incident, report = records.nodes[name], unclosed.get(name), probe.reports.get(name)
        may_be_repaired = bool(report and incident and incident.phase in (Phase.FAULTY, Phase.REPAIRING))
        nodes[name] = Node(
            current.nodes[name],
            int(record.facts.get("gpus", 0)),
            _own(report, states[name]),
            probe.silent_since.get(name),
            is_lost=name in probe.lost,
            is_down=states[name].seen.down,
            is_empty=bool(may_be_repaired and incident and _is_empty(record, states[name], listed, incident)),
            serves_scratch=records.scratch_node == name,
        )
    is_deploying = bool(unclosed) and (detach.must_wait(stages.HEALING) or timeline.may_be_between_stages())
    seen = World(
        time.time(), len(records.nodes), nodes, listed, current.requires_pass, is_deploying, probe.is_cut_off
    )
    return replace(seen, kill_wait=jobs.kill_wait()) if requeued else seen
