"""Holds nodes and waits for their jobs, before something that would end them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Iterator

from .. import slurm
from ..contract import lifecycle, stages
from ..contract.lifecycle import Kind, Owner
from . import detach, job_steps, kept, lifecycles, ssh
from .common import StageFailed, at_once, say
from .records import NOT_RUN, NodeRecord, Records

_POLL_SECONDS = 2
COMMAND_ADVICE = "Wait for the jobs or cancel them, or give a longer --timeout."
UP_ADVICE = "Wait for the jobs or cancel them, raise drainTimeout, or revert the edit."


def jobs_on(nodes: Collection[NodeRecord]) -> list[str]:
    """Slurm's word counts for a node that does not answer, until Slurm itself gives that node up for dead.

    Slurm then forgets its jobs, though they run on if only slurmd has stopped. So the hosts are asked too.
    One that admits no login counts as busy for as long as it shows life, unless the healer has taken it over.
    """
    states, current = slurm.nodes(), lifecycles.read().nodes
    with_healer = {name for name, node in current.items() if Owner.HEALING in node.holds}
    given_up = {name for name, state in states.items() if not state.responding} - with_healer

    def steps_left(node: NodeRecord) -> list[str]:
        try:
            return [f"step {step} on {node.name}" for step in job_steps.on(node)]
        except (job_steps.Unknown, ssh.Unreachable) as error:
            is_silent = isinstance(error, ssh.Unreachable)
            if is_silent and (node.name not in given_up or job_steps.is_gone(node, str(error))):
                return []
            cure = f"If it is beyond repair: oci-slurm terminate {node.name}"
            return [f"whatever runs on {node.name}, which cannot list its job steps: {error}. {cure}"]

    in_slurm = states.keys() & {node.name for node in nodes}
    command = ("squeue", "--all", "--noheader", f"--nodelist={','.join(sorted(in_slurm))}")
    jobs = slurm.run(*command, "--format=job %i of %u on %N").splitlines() if in_slurm else []
    return jobs or [step for steps in at_once(steps_left, list(nodes)) for step in steps]


@contextlib.contextmanager
def emptied(
    nodes: Collection[NodeRecord], owner: Owner, timeout: int | None, what: str, advice: str = COMMAND_ADVICE
) -> Iterator[None]:
    """Holds the nodes and waits for their jobs. Afterwards it lifts each hold that is still WAITING."""
    names = [node.name for node in nodes]
    with lifecycles.editing() as current:
        current.hold(names, owner, "waiting for its jobs to end", Kind.WAITING)
    try:
        wait_for(lambda: jobs_on(nodes), timeout, f"{what}, and would end:", advice)
        yield
    finally:
        with lifecycles.editing() as current:
            current.apply(names, lifecycle.orphaned)


@contextlib.contextmanager
def whole_cluster(records: Records, changed: str) -> Iterator[None]:
    """For an edit that no running job would survive. With nothing `changed`, it does nothing."""
    if not changed:
        yield
        return
    with emptied(
        [n for n in records.nodes.values() if n.admitted],
        Owner.CHANGE,
        None,
        f"This changes {changed}",
        UP_ADVICE,
    ):
        yield


def seconds_to_wait(timeout: int | None) -> int:
    return kept.payload_of(stages.POLICY).drain_timeout if timeout is None else timeout


def wait_for(obstacles: Callable[[], list[str]], timeout: int | None, what: str, advice: str) -> None:
    """By default for as long as drainTimeout."""
    began, waiting = time.monotonic(), 0
    while left := obstacles():
        if time.monotonic() - began >= (seconds := seconds_to_wait(timeout)):
            lines = [
                f"because jobs outlasted the wait of {seconds:g} s.",
                what,
                *(f"    {job}" for job in left),
            ]
            raise StageFailed("\n".join([*lines, f"No job was touched. {advice}"]))
        if len(left) != waiting:
            waiting = len(left)
            say(f"drain: waiting for {waiting} job(s), such as {left[0]}")
        time.sleep(_POLL_SECONDS)
        detach.require_audience()


def hold_until(stage: stages.AnyStage, records: Records, nodes: Collection[NodeRecord]) -> None:
    """These nodes take no job until they have been through that stage again."""
    with lifecycles.editing() as current:
        for node in nodes:
            node.failed.setdefault(stage.name, NOT_RUN)
            current.hold(
                [node.name], Owner.SETUP, node.unfinished, Kind.FAULT if node.failures else Kind.PENDING
            )
        records.save()
