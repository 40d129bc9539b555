"""Tells Slurm what a node's checks have found. Only the bastion puts a node back in service."""

from __future__ import annotations

from .. import slurm
from ..contract import common_faults
from ..contract.lifecycle import KILL_FAILED, RETEST, Owner, Seen, failed_kill, health_report
from . import processes
from .findings import Finding, failures


def report(
    name: str, findings: list[Finding], needs_test: bool, is_complete: bool = True
) -> tuple[bool, bool]:
    """Returns whether the node is fit for a job, and whether the bastion now knows that it needs a test.

    Some of the checks cannot show that a fault has passed.
    """
    state = slurm.nodes(name).get(name)
    if state is None:
        raise slurm.SlurmError(f"Slurm does not know the node {name}")
    failed = failures(findings)
    if state.extra.startswith(common_faults.MARK):
        own = [each for each in failed if each.check not in common_faults.CHECKS]
        if own == failed and is_complete:
            slurm.set_extra([name], "")
        failed = own
    details = [f"{each.check}: {each.detail}" for each in failed]
    # Nothing is left if the process has ended since, or if Slurm 24.11 raced with itself at KillWait.
    if KILL_FAILED in state.reason:
        details = [*failed_kill(processes.unkillable()), *details]
    reason = health_report(_claim_prolog_error(state.seen), details, needs_test)
    if reason and (is_complete or failed or not state.drained):
        slurm.update([name], "DRAIN", reason)
        return not failed and not needs_test, reason == RETEST
    return not failed and not needs_test, False


def _claim_prolog_error(seen: Seen) -> Seen:
    """Slurm's own drain for a failed Prolog is the health check's, unless the site has a Prolog too.

    It comes when the check was killed. slurmd also repeats it for minutes if the job had already ended.
    """
    if seen.reason.startswith("Prolog error") and "Prolog[1]" not in slurm.run("scontrol", "show", "config"):
        return seen._replace(reason=Owner.HEALTH.prefix + seen.reason)
    return seen
