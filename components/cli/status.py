"""`oci-slurm status`."""

import json
import sys
from dataclasses import replace
from typing import Any

import typer

from ..cloud import census
from ..scripts.contract import runbook
from ..scripts.contract.encoding import decode, dumps
from ..scripts.contract.results import NodeStatus, Status
from .deployed import (
    BASTION,
    Unreachable,
    bastion_in,
    cluster_resources,
    export_state,
    homes_in,
    instances_in,
)
from .remote import Cluster, Stack, fetch
from .stackfile import AsJson


def status(stack: Stack = None, cluster: Cluster = None, as_json: AsJson = False) -> None:
    """Show each node's state, holds and pass. Exits 1 when something needs a person."""
    resources = cluster_resources(stack, cluster)
    try:
        report = decode(Status, json.loads(fetch(bastion_in(resources), "status")))
    except Unreachable as error:
        report = Status({}, [_why_silent(resources, str(error))], False, "", None, [])
    if report.is_half_done:
        pending = json.loads(export_state(stack))["deployment"].get("pending_operations") or []
        report = with_unfinished_change(report, {each["resource"]["type"] for each in pending})
    print(dumps(report, indent=2) if as_json else "\n".join(lines(report)))
    sys.stdout.flush()
    if report.problems or any(node.needs_person for node in report.nodes.values()):
        raise typer.Exit(1)


def with_unfinished_change(report: Status, pending_types: set[str]) -> Status:
    """Pulumi's state lists what it is doing, and goes on listing that after a kill."""
    cure = f"run `pulumi cancel`, `oci-slurm recover` and `pulumi up`. {runbook.see(runbook.BAD_STATE)}"
    if not pending_types:
        # The engine ends the program when a launch fails, so nothing of ours can add advice to OCI's error.
        problem = (
            "A `pulumi up` or `oci-slurm replace` has stopped with its change half done, and any host that "
            f"it launched bills. Fix the cause and run it again. {runbook.see(runbook.FAILED_UP)}"
        )
    elif report.is_quiet and not any(kind.startswith("oci:") for kind in pending_types):
        problem = f"A `pulumi up` was killed with its change half done: {cure}"
    else:
        return replace(
            report, summary=[f"A `pulumi up` is at work. If it was killed, {cure}", *report.summary]
        )
    return replace(report, problems=[*report.problems, problem])


def _why_silent(resources: list[dict[str, Any]], from_ssh: str) -> str:
    """Only OCI can tell a bastion that is down from one that is out of reach."""
    bastion, (settings, compartment, _) = instances_in(resources).get(BASTION), homes_in(resources)[0]
    try:
        states = {each.id: each.state for each in census.running_instances(settings, compartment)}
    except census.Unknown as error:
        return f"{from_ssh} OCI could not be asked whether the bastion runs: {error}"
    state = states.get(bastion["id"] if bastion else "", "TERMINATED")
    cure = f"oci-slurm replace bastion {runbook.see(runbook.DEAD_BASTION)}"
    if state == "RUNNING":
        return f"The bastion is out of reach, though OCI says that it runs: {from_ssh} If it hangs: {cure}"
    return f"The bastion is down: OCI says that it is {state}. Start it in the OCI console, or run: {cure}"


def _age(seconds: int) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


def _passed(node: NodeStatus) -> str:
    if not node.passed_at:
        return "never"
    return node.passed_at[:16].replace("T", " ") + ("" if node.has_current_pass else " (outdated)")


def _cures(name: str, node: NodeStatus) -> list[str]:
    if node.needs_person and not node.holds and {"down", "not_responding"} & {*node.state.split("+")}:
        return [f"    Its slurmd does not answer. Start it. If the host is dead: oci-slurm replace {name}"]
    return [
        line
        for hold in node.holds
        for line in (
            f"    held by {hold.owner} for {_age(hold.seconds)}: {hold.detail}",
            f"        {hold.cure}",
        )
    ]


def lines(report: Status) -> list[str]:
    rows = [("NODE", "ADDRESS", "STATE", "PASSED (UTC)", "")]
    rows += [
        (name, n.address, n.state, _passed(n), "" if n.holds else n.reason)
        for name, n in report.nodes.items()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = []
    for row in rows if report.nodes else ():
        table.append("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        table += _cures(row[0], report.nodes[row[0]]) if row[0] in report.nodes else []
    return [
        *table,
        *[""] * bool(table),
        *(f"problem: {problem}" for problem in report.problems),
        *report.healing.incidents,
        *report.autopilot,
        *report.summary,
    ]
