"""Chooses the nodes to test, hands them to the gate, and records what it finds."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ... import gate, slurm
from ...contract import runbook, stages
from ...contract.lifecycle import Kind, Lifecycle, Owner
from ...contract.payloads import Validation
from ...contract.results import Bandwidth, Measurements
from ...engine import kept, ssh, timeline
from ...engine.common import StageFailed, at_once, listed, say
from ...engine.records import NodeRecord, Records
from ...layout import HOST_COMMAND, KEPT, VALIDATION_RUNS
from . import unpaired


def due_for_a_test(
    settings: Validation,
    records: Records,
    lifecycles: Mapping[str, Lifecycle],
    states: Mapping[str, slurm.NodeState],
    in_up: bool = False,
) -> list[str]:
    """The nodes that lack only a pass, and can be tested without waiting for a job.

    An `up` also tries those again that failed with these NCCL settings, and does not wait for a busy partner.
    """

    def is_fit(name: str) -> bool:
        holds = lifecycles[name].holds.items()
        is_held = any(
            not (in_up and o is Owner.GATE and held.kind is Kind.SETTINGS_FAULT) for o, held in holds
        )
        return not is_held and name in states and states[name].responding

    due, alone = [], unpaired.may_pass_alone(records)
    for group_name, group in settings.groups.items():
        members = records.members(group_name)
        fit = [name for name in members if is_fit(name)]
        idle = [name for name in fit if not lifecycles[name].has_current_pass and not states[name].busy]
        partners = [name for name in fit if lifecycles[name].has_current_pass]
        has_partner = len(idle) > 1 or any(not (in_up and states[name].busy) for name in partners)
        if has_partner or not (group.rdma and group.gpus and len(members) > 1):
            due += idle
        else:
            due += [name for name in idle if name in alone]
    return due


def run_gate(
    settings: Validation,
    records: Records,
    names: list[str],
    broken: dict[str, str],
    waits_for_jobs: bool = True,
) -> dict[str, Any]:
    """Returns the verdict. `broken` says why each node that it names is not set up."""
    nodes = records.nodes.values()
    request = gate.Request(
        settings,
        VALIDATION_RUNS / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        members={group: records.members(group) for group in settings.groups},
        instances={node.name: node.instance for node in nodes},
        test=names,
        served=[node.name for node in nodes if node.admitted and not node.failed],
        broken=broken,
        waits_for_jobs=waits_for_jobs,
        may_pass_alone=unpaired.may_pass_alone(records),
    )
    request.folder.mkdir(parents=True, exist_ok=True)
    gpus = {name: group.gpus for name, group in settings.groups.items()}
    timeline.waiting({node.name: gpus.get(node.group, 0) for node in nodes if not node.admitted})
    verdict = gate.validate(request, lambda chosen: _host_checks(records.named(chosen)), say)
    for _, batch in groupby(verdict["jobs"], key=lambda job: (job["round"], job["kind"] == "ring")):
        timeline.worked(max(job["seconds"] for job in batch))
    for name, node in verdict["nodes"].items():
        records.nodes[name].admitted |= node["status"] == "passed"
    unpaired.note(request, records, verdict)
    records.save()
    return verdict


def measure(
    settings: Validation,
    records: Records,
    names: list[str],
    broken: dict[str, str],
    waits_for_jobs: bool = True,
) -> dict[str, Any]:
    """As `run_gate`, but it needs a passing verdict, and keeps the bandwidth."""
    verdict = run_gate(settings, records, names, broken, waits_for_jobs)
    if verdict["verdict"] != "pass":
        raise StageFailed("\n".join(["with this verdict:", *gate.summary(verdict)]))
    say("\n".join(gate.summary(verdict)))
    for name, group in verdict["groups"].items():
        if group["busbw"] is not None:
            records.bandwidth[name] = Bandwidth(group["busbw"], group["nodes"], verdict["simulated"])
    records.save()
    return verdict


def require_all_passed(verdict: dict[str, Any], names: list[str]) -> None:
    """A verdict can pass with nodes that were busy, or that validation.maxBadNodes allows to be bad."""
    if others := [name for name in names if verdict["nodes"][name]["status"] != "passed"]:
        raise StageFailed(
            f"because {listed(others)} did not pass or could not be tested. The notes above say why."
        )


def measurements(records: Records) -> Measurements:
    return Measurements({name: figure for name, figure in records.bandwidth.items() if records.members(name)})


def require_passes(names: list[str]) -> None:
    """Fails unless every one of these nodes passes."""
    settings = kept.payload_of(stages.VALIDATION)
    if settings.enabled:
        # The healer lets go of a node once it has requeued that node's jobs.
        deadline = time.monotonic() + settings.queue_wait
        while (slurm.reserved_nodes(KEPT) or set()).intersection(names) and time.monotonic() < deadline:
            time.sleep(1)
        records = Records.load()
        broken = {node.name: node.unfinished for node in records.named(names) if node.failed}
        verdict = run_gate(settings, records, [name for name in names if name not in broken], broken)
        if failed := [name for name in names if verdict["nodes"][name]["status"] != "passed"]:
            why = f"because {', '.join(failed)} did not pass. {runbook.see(runbook.FAILED_GATE)}"
            raise StageFailed("\n".join([why, *gate.summary(verdict)]))
        say("\n".join(gate.summary(verdict)))


def _host_checks(nodes: list[NodeRecord]) -> dict[str, Any]:
    def check(node: NodeRecord) -> Any:
        try:
            done = ssh.run(
                node, ["sudo", "-n", HOST_COMMAND, "health", "--json", "--before-test"], timeout=180
            )
            return json.loads(done.stdout)
        except ssh.Unreachable as error:
            why = str(error)
        except ValueError:
            why = f"the health check did not run: {done.stderr.strip()[-200:]}"
        return {"findings": [{"check": "ssh", "status": "fail", "detail": why}], "facts": {}}

    began = time.monotonic()
    reports = dict(zip((node.name for node in nodes), at_once(check, nodes)))
    timeline.worked(time.monotonic() - began)
    return reports
