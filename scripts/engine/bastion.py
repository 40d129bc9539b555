"""Runs steps on the bastion itself. They run whenever their stage does."""

from __future__ import annotations

import socket

from ..contract.hosts import BASTION_ROLES
from . import job, runner, steps, timeline
from .common import StageFailed, say

_BOOT_SECONDS = 1800


def run_steps(job_name: str, names: str, *sources: object, **variables: object) -> dict[str, str]:
    """Returns what the steps report. The other arguments are those of `inputs_from`."""
    host = socket.gethostname()
    inputs = steps.inputs_from(BOOT_TIMEOUT=_BOOT_SECONDS, HOST_NAME=host, ROLES=BASTION_ROLES)
    prepared = steps.prepare(names, inputs | steps.inputs_from(*sources, **variables))
    result = job.run(job.Job(job_name, prepared), lambda step: say(f"{job_name}: {step}"))
    timeline.worked(result.seconds)
    if result.failure:
        where = f"The whole log is on the bastion, in {runner.log_path(job_name)}."
        raise StageFailed("\n".join([f"on {host}: {result.failure}", *result.tail(), where]))
    return result.facts
