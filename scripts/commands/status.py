"""`oci-slurm status` and `oci-slurm report`."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import gate, slurm
from ..contract import lifecycle, runbook, stages
from ..contract.lifecycle import Kind, Lifecycle, Owner
from ..contract.results import HoldStatus, NodeStatus, Status
from ..engine import detach, kept, lifecycles, timeline
from ..engine.common import StageFailed, boot_id, listed
from ..engine.records import NodeRecord, Records
from ..features.autopilot import visits
from ..features.healing import reporting
from ..features.lifecycle import common_faults
from ..features.login import hosts as login_nodes
from ..features.monitoring import concerns
from ..features.slurm import leftovers
from ..layout import VALIDATION_RUNS
from ..notify import alerts

_ONE_FOR_EACH_LOCK: tuple[stages.AnyStage, ...] = (stages.ACCESS, stages.DRAIN)
_WAIT = "Wait for the command that holds it. If that has been killed, the bastion lifts this within a minute."
_CURES = {
    Owner.ADMIN: "When it is fit again: scontrol update NodeName={} State=RESUME",
    Owner.REMOVAL: "Let `pulumi up` finish. Or revert the edit, and run `pulumi up`.",
    Owner.AUTOPILOT: "Wait for the autopilot or the rollout. If that was killed, this ends in 15 minutes.",
    Owner.REPLACE: "Let `oci-slurm replace {0}` finish, or run it again. To keep it: oci-slurm validate {0}",
    Owner.PATCH: _WAIT,
    Owner.REBOOT: _WAIT,
    Owner.CHANGE: _WAIT,
    Owner.SCRATCH: _WAIT,
    Owner.HEALING: "See its incident. Once retired: oci-slurm replace {0}. Or: oci-slurm validate {0}",
    Owner.SETUP: "Let `pulumi up` finish. Or mend the cause, and run: oci-slurm validate {}",
    Owner.GATE: "Mend it, and run: oci-slurm validate {0}. Or: oci-slurm replace {0}",
    Owner.HEALTH: "It returns when its checks pass. Try: oci-slurm reboot {0}. Or: oci-slurm replace {0}",
}


def _latest(name: str) -> Path | None:
    return max(VALIDATION_RUNS.glob(f"*/{name}"), default=None)


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def node_status(record: NodeRecord, node: Lifecycle | None, state: slurm.NodeState | None) -> NodeStatus:
    now, holds = time.time(), node.holds if node else {}
    cures = {owner: cure.format(record.name) for owner, cure in _CURES.items()}
    if Owner.HEALTH in holds and holds[Owner.HEALTH].detail.startswith("local-disks"):
        cures[Owner.HEALTH] = f"Free some space, and it returns by itself. {runbook.see(runbook.FULL_DISK)}"
    if Owner.REMOVAL in holds and holds[Owner.REMOVAL].detail == lifecycle.TERMINATED:
        cures[Owner.REMOVAL] = "Run `pulumi up`, which launches it again unless you exclude it."
    is_silent = state is not None and not state.responding and record.admitted
    needs_person = is_silent or bool(record.failures)
    if state:
        needs_person |= bool(lifecycle.trouble(node, state.seen, now))
    return NodeStatus(
        address=record.address,
        state="+".join(sorted(state.states - {"DYNAMIC_NORM"})).lower() if state else "not in slurm",
        reason=(state.reason if state else "") or record.unfinished,
        holds=[
            HoldStatus(o.value, holds[o].detail, int(now - holds[o].since), cures[o])
            for o in Owner
            if o in holds
        ],
        passed_at=_date(node.passed_at) if node and node.passed_at else None,
        has_current_pass=bool(node and node.has_current_pass),
        needs_person=needs_person,
        has_served=record.admitted,
    )


def status() -> Status:
    """Says as much as can be known, however far the deploy came. Each problem needs a person."""
    problems, records, states, current = [], Records(), {}, lifecycles.read()
    try:
        records = Records.load()
        states = slurm.nodes()
        current = lifecycles.as_of_now(states)
        wanted = kept.last_payload(stages.SLURM)
        stranded = leftovers.stranded_jobs(wanted.groups) if wanted else []
        stranded += visits.troubles().values()
    except StageFailed as error:
        problems.append(str(error).removeprefix("because "))
    except slurm.SlurmError as error:
        problems.append(f"Slurm does not answer: {error} {runbook.see(runbook.WAITING_JOBS)}")
    is_serving = not problems
    problems += stranded + records.billing() if is_serving else records.billing()
    problems += common_faults.sentences(states) + login_nodes.problems(records)
    problems += [f"{text} {runbook.see(runbook.FULL_DISK)}" for text in alerts.full_disks().values()]
    failed = timeline.failed_stages()
    if failed and not detach.must_wait(stages.BY_NAME[failed[0]]):
        cure = f"Fix the cause and run it again. {runbook.see(runbook.FAILED_UP)}"
        problems.append(f"The last `pulumi up` failed in the stage {failed[0]}. {cure}")
    nodes = {
        name: node_status(node, current.nodes.get(name), states.get(name))
        for name, node in records.nodes.items()
    }
    if not is_serving:
        nodes = {name: replace(node, state="unknown") for name, node in nodes.items()}
    healing = reporting.status(current.nodes)
    problems += [healing.stopped] * bool(healing.stopped)
    nodes |= {name: replace(nodes[name], needs_person=False) for name in nodes.keys() & healing.in_hand}
    latest = _latest("verdict.json")
    verdict = json.loads(latest.read_text()) if latest else None
    if doubted := _doubted(verdict, nodes):
        problems.append(
            f"The last test failed with {listed(doubted)} in it, but blamed no one node. See below."
        )
    is_half_done = is_serving and not failed and _is_half_done(records, current.nodes)
    is_quiet = not (timeline.may_be_between_stages() or any(map(detach.must_wait, _ONE_FOR_EACH_LOCK)))
    summary = [f"{each.what} {each.cure}" for each in concerns.current(time.time()).present]
    summary += _summary(verdict, nodes)
    autopilot = visits.summary()
    return Status(
        nodes, problems, is_serving, boot_id(), verdict, summary, healing, is_half_done, is_quiet, autopilot
    )


def _is_half_done(records: Records, nodes: Mapping[str, Lifecycle]) -> bool:
    """Whether the bastion has begun a change that only Pulumi can finish."""
    drain, controller = kept.last_payload(stages.DRAIN), kept.last_payload(stages.CONTROLLER)
    slurmd, prints = (
        kept.last_payload(stages.SLURM),
        {n: each.fingerprint for n, each in records.nodes.items()},
    )
    holds = [node.holds[Owner.REPLACE] for node in nodes.values() if Owner.REPLACE in node.holds]
    return bool(
        (drain and drain.nodes != prints)
        or (controller and slurmd and controller.job_critical != slurmd.job_critical)
        or any(hold.kind is Kind.PENDING for hold in holds)
    )


def _doubted(verdict: Any, nodes: Mapping[str, NodeStatus]) -> list[str]:
    """The suspects that have stayed in service, while nobody is held for the failure."""
    suspects = [
        name for name in nodes if verdict and verdict["nodes"].get(name, {}).get("status") == "suspect"
    ]
    stayed = [name for name in suspects if verdict["nodes"][name].get("staysInService")]
    return stayed if stayed == suspects else []


def _summary(verdict: Any, nodes: Mapping[str, NodeStatus]) -> list[str]:
    """A failure is over once the nodes that it blamed have passed or gone, or its edit has been reverted."""
    if not verdict:
        return ["No validation has run yet."]
    headline, *details = gate.summary(verdict)
    blamed = [name for name, node in verdict["nodes"].items() if node["status"] in ("bad", "suspect")]

    def still_matters(name: str) -> bool:
        node, has_stayed = nodes[name], verdict["nodes"][name].get("staysInService")
        is_doubted = has_stayed and (node.passed_at or "") < verdict["startedAt"]
        return bool(node.holds or is_doubted or not node.has_current_pass)

    if verdict["verdict"] == "fail" and not any(map(still_matters, nodes.keys() & blamed)):
        details = ["  That failure no longer keeps any node out of service.", details[-1]]
    return [f"The last test began at {verdict['startedAt']}: {headline}", *details]


def print_report() -> int:
    latest = _latest("report.html")
    if not latest:
        print("No validation has run yet, so there is no report. Run `pulumi up`.", file=sys.stderr)
        return 1
    sys.stdout.buffer.write(latest.read_bytes())
    return 0
