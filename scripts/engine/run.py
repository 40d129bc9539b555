"""Finds the function that does a stage's work, and handles its result, its failure, and undoing it."""

from __future__ import annotations

import contextlib
import importlib
import traceback
from typing import Any, Callable, cast

from .. import slurm
from ..contract import lifecycle, runbook
from ..contract.encoding import VERSION, decode
from ..contract.output import result_line
from ..contract.stages import (
    FIRST_CONTACT,
    NODE_SET_UP,
    POLICY,
    STAGES,
    VALIDATION,
    AnyStage,
    Payload,
    Result,
    Stage,
)
from . import ballast, kept, lifecycles, ssh, timeline
from .common import StageFailed, say
from .fanout import Fanout
from .records import Records

_WORK: dict[str, Callable[..., Any]] = {}


def runs(
    stage: Stage[Payload, Result],
) -> Callable[[Callable[[Payload], Result]], Callable[[Payload], Result]]:
    """Marks the function that does the work of a stage or a command."""
    return lambda work: _WORK.setdefault(stage.name, work)


def sets_up_nodes(stage: Stage[Payload, Result]) -> Callable[[Callable[[Payload, Fanout], Result]], object]:
    """The same, for a stage of NODE_SET_UP."""
    return lambda work: _WORK.setdefault(stage.name, work)


def perform(
    stage: Stage[Payload, Result], payload: Payload, only_admitted: bool = False, may_fail_nodes: bool = False
) -> Result:
    module = "stages" if stage in STAGES else "commands"
    importlib.import_module(f"..features.{stage.feature}.{module}", __package__)
    if stage not in NODE_SET_UP:
        return cast(Result, _WORK[stage.name](payload))
    fanout, is_complete = Fanout(stage, Records.load(), kept.payload_of(POLICY), only_admitted), False
    try:
        result, is_complete = _WORK[stage.name](payload, fanout), True
    finally:
        fanout.settle(is_complete)
    if not may_fail_nodes:
        fanout.require_enough_nodes()
    return cast(Result, result)


def run(stage: AnyStage, data: dict[str, object]) -> int:
    if data.get("version") != VERSION:
        say("error: the cluster runs another release of oci-slurm than this command. Run `pulumi up` first.")
        return 1
    ballast.adjust()
    has_nodes, is_good = stage.lock_name == "nodes", False
    # The node stages of one `up` hand their connections on. Nothing else may find them: a node can have died.
    if has_nodes:
        if stage is FIRST_CONTACT or stage not in (*NODE_SET_UP, VALIDATION):
            ssh.stop_sharing()
        ssh.share_connections()
    try:
        is_good = _run_or_undo(stage, decode(stage.payload, data))
    finally:
        if has_nodes and not (is_good and stage in NODE_SET_UP):
            ssh.stop_sharing()
        if stage in STAGES:
            timeline.record(stage.name, is_good)
    if is_good and has_nodes and all(n.admitted and not n.failed for n in Records.load().nodes.values()):
        timeline.end_wait()
    return 0 if is_good else 1


def _run_or_undo(stage: AnyStage, payload: object) -> bool:
    last = None
    try:
        last = kept.last_payload(stage)
        if stage.lock_name == "nodes" and lifecycles.read().nodes:
            # Having the lock shows that no other process is at work. A new bastion has no Slurm yet.
            with contextlib.suppress(slurm.SlurmError), lifecycles.editing() as current:
                current.apply(current.nodes, lifecycle.orphaned)
        result = perform(stage, payload)
        kept.keep(stage, payload)
    except Exception as error:
        is_expected = isinstance(error, (StageFailed, slurm.SlurmError))
        why = str(error) if is_expected else f"with an unexpected error:\n{traceback.format_exc()}"
        if stage.undo and last and last != payload:
            say(f"{stage.name}: putting the last good settings back")
            with contextlib.suppress(StageFailed, slurm.SlurmError):
                perform(stage, last, only_admitted=True, may_fail_nodes=True)
        say(f"error: stage {stage.name} failed {why}")
        if stage in STAGES:
            with contextlib.suppress(StageFailed):
                for line in Records.load().billing():
                    say(f"warning: {line}")
            entry = runbook.FAILED_GATE if stage is VALIDATION else runbook.FAILED_UP
            say(f"Once the cause is gone, `pulumi up` carries on from this stage. {runbook.see(entry)}")
        return False
    say(result_line(result))
    return True
