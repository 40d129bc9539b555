"""`oci-slurm validate`, and the same work done by the bastion alone for nodes that only lack that."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Collection
from pathlib import Path

from ... import gate, slurm
from ...contract import lifecycle, stages
from ...contract.lifecycle import Owner
from ...contract.payloads import Maintenance, Nothing
from ...engine import detach, kept, lifecycles, timeline
from ...engine.common import StageFailed, say
from ...engine.records import Records
from ...engine.run import perform, runs
from ...layout import RUN
from ..access.membership import is_same_host
from ..healing.incidents import RETIRED
from ..lifecycle import common_faults
from ..lifecycle.leaving import take_back
from ..login import hosts as login_nodes
from ..slurm import leftovers, placeholders
from ..storage import scratch
from . import testing, unpaired

_LAST_TRY = Path(RUN, "catch-up")
_RETRY_SECONDS = 900


def require_whole_deploy() -> Records:
    for stage in (*stages.NODE_SET_UP, stages.VALIDATION):
        kept.payload_of(stage)
    records, hosts = Records.load(), kept.payload_of(stages.FIRST_CONTACT).nodes
    if records.nodes.keys() != {host.name for host in hosts} or not all(
        is_same_host(records.nodes[host.name], host) for host in hosts
    ):
        raise StageFailed("because a change of nodes is half done. Run `pulumi up` first.")
    if kept.payload_of(stages.CONTROLLER).job_critical != kept.payload_of(stages.SLURM).job_critical:
        raise StageFailed("because a change of Slurm's settings is half done. Run `pulumi up` first.")
    return records


def _finish_set_up() -> None:
    """Nodes that missed a stage catch up. Those that cannot stay held."""
    for stage in stages.NODE_SET_UP:
        perform(stage, kept.payload_of(stage), may_fail_nodes=True)


def end_retirement(names: Collection[str]) -> None:
    """A person has named these nodes, so the healer gives them another chance. They have no pass."""
    with lifecycles.editing() as current:
        holds = {name: current.nodes[name].holds.get(Owner.HEALING) for name in current.nodes.keys() & names}
        current.lift(
            [n for n, hold in holds.items() if hold and hold.detail.startswith(RETIRED)], Owner.HEALING
        )


@runs(stages.VALIDATE)
def validate(payload: Maintenance) -> Nothing:
    """Named nodes are waited for. Without names only idle nodes are tested, so no queued job is held up."""
    records = require_whole_deploy()
    take_back(records, payload.nodes, Owner.REPLACE)
    if any(node.failed for node in records.named(payload.nodes or records.nodes)):
        _finish_set_up()
    settings, records = kept.payload_of(stages.VALIDATION), Records.load()
    if not settings.enabled:
        raise StageFailed("because validation.enabled is false. Set it to true and run `pulumi up`.")
    detach.stop_with_audience()
    if payload.nodes:
        end_retirement(payload.nodes)
        testing.require_passes(list(payload.nodes))
    else:
        broken = {name: node.unfinished for name, node in records.nodes.items() if node.failed}
        names = [name for name in records.nodes if name not in broken]
        verdict = testing.measure(settings, records, names, broken, waits_for_jobs=False)
        testing.require_all_passed(verdict, list(records.nodes))
    return Nothing()


def _backlog() -> tuple[list[str], list[str]]:
    """The nodes whose set-up can be finished, and those that are due for a test."""
    if timeline.may_be_between_stages():
        return [], []
    try:
        records, settings = require_whole_deploy(), kept.payload_of(stages.VALIDATION)
    except StageFailed:
        return [], []
    current, states = lifecycles.reconcile(), slurm.nodes()
    answering = [
        n.name
        for n in records.nodes.values()
        if n.admitted and n.name in states and states[n.name].responding
    ]
    behind = [name for name in answering if Owner.SETUP in current.nodes[name].holds]
    # A new node whose failure an edit has mended still lacks the later stages, which that edit did not rerun.
    behind += (
        []
        if timeline.failed_stages()
        else [n.name for n in records.nodes.values() if not n.admitted and n.failed and not n.failures]
    )
    is_testing = settings.enabled and current.requires_pass
    reserved = gate.reserved_by_others(states)
    takeable = {name: state for name, state in states.items() if name not in reserved}
    return behind, testing.due_for_a_test(settings, records, current.nodes, takeable) if is_testing else []


def _logins_behind() -> list[str]:
    """Those that missed an edit, and answer again."""
    behind = [node for node in Records.load().login_nodes.values() if node.failed and node.admitted]
    return [node.name for node in behind if login_nodes.answers(node)]


@runs(stages.CATCH_UP)
def catch_up(_: Nothing) -> Nothing:
    gate.release_stale_reservation(say)
    scratch.resume(Records.load())
    if _backlog()[0]:
        _finish_set_up()
    if _logins_behind():
        login_nodes.follow(Records.load(), kept.last_payload(stages.STORAGE))
    if due := _backlog()[1]:
        say(
            "\n".join(
                gate.summary(testing.run_gate(kept.payload_of(stages.VALIDATION), Records.load(), due, {}))
            )
        )
    return Nothing()


def reconcile() -> None:
    """Runs each minute. It has Slurm follow the lifecycles, and starts `catch-up` when that has work."""
    common_faults.excuse(Records.load())
    with lifecycles.editing() as current:
        current.apply(current.nodes, lambda node: lifecycle.lapsed(node, time.time()))
    if detach.must_wait(stages.CATCH_UP):
        return
    unpaired.end_passes(Records.load())
    if kept.elastic_nodes():
        placeholders.keep_closed()
    leftovers.delete_removed_nodes()
    has_leftovers = current.has_orphans or gate.has_reservation() or Records.load().paused_jobs is not None
    behind, due = _backlog()
    tests = [f"{name}:{current.nodes[name].conditions.repairs}" for name in due]
    backlog = " ".join([*behind, *tests, *_logins_behind()])
    is_recent = _LAST_TRY.exists() and time.time() - _LAST_TRY.stat().st_mtime < _RETRY_SECONDS
    if has_leftovers or (backlog and not (is_recent and _LAST_TRY.read_text() == backlog)):
        _LAST_TRY.write_text(backlog)
        # As a unit of its own, so that this one goes on running each minute.
        subprocess.run(["systemctl", "start", "--no-block", "oci-slurm@catch-up"], check=True)
    elif not backlog:
        # Only work that a try has left undone must wait for the next one.
        _LAST_TRY.unlink(missing_ok=True)
