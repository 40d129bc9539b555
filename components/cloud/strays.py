"""Finds the instances that OCI runs and Pulumi's state lacks.

OCI finishes a launch after Pulumi is killed, and Oracle's provider takes a refused delete for done. A program
can read the state through the CLI, but cannot change it while an update runs.
"""

import json
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

import pulumi
from pulumi.runtime import mocks, settings

from ..pulumi_cli import NoPulumi, find_pulumi
from ..scripts.contract import runbook
from ..scripts.engine.common import listed
from .checks import Checks
from .hosts import STRAY_ADVICE, Host, Instance

_OWN_BACKENDS_ORGANIZATION = "organization"


class State(NamedTuple):
    ids: set[str]
    launching: set[str]
    """The display names of what a killed update was making."""


def check_strays(checks: Checks, hosts: Sequence[Host], unwanted: Sequence[Instance]) -> None:
    for host in hosts:
        if len(host.namesakes) > 1 and checks.config.preflight:
            ids = " and ".join(each.id for each in host.namesakes)
            (checks.problems if host.name == "bastion" else checks.warnings).append(
                f"{host.name} runs more than once, as {ids}. "
                f"All bill, and Pulumi's state has one at most. {STRAY_ADVICE}"
            )
    if not (unwanted or any(host.running for host in hosts)) or not (state := read_state(checks)):
        return
    lacking = [each for each in unwanted if each.id not in state.ids]
    lost = [each for each in lacking if each.display_name in state.launching]
    for host in hosts:
        if state.ids.isdisjoint(each.id for each in host.namesakes):
            lost += host.namesakes
    if lost:
        # During a preview, someone else's update may be launching them.
        may_go_on = pulumi.runtime.is_dry_run() or not checks.config.preflight
        (checks.warnings if may_go_on else checks.problems).append(
            f"running and billing outside Pulumi's state: {_named(lost)}. An update would launch a second "
            f"host of each name that the stack file has. {STRAY_ADVICE} {runbook.see(runbook.BAD_STATE)}"
        )
    if left := [each for each in lacking if each not in lost]:
        checks.warnings.append(
            f"not in the stack file or Pulumi's state, but running and billing: {_named(left)}. OCI may have "
            "refused an earlier delete. Terminate it in the OCI console, with `manage instance-family`."
        )


def _named(instances: Sequence[Instance]) -> str:
    return listed([f"{each.display_name} ({each.id})" for each in instances])


def read_state(checks: Checks) -> State | None:
    if isinstance(settings.get_monitor(), mocks.MockMonitor):
        return None
    stack, organization = pulumi.get_stack(), pulumi.get_organization()
    if organization != _OWN_BACKENDS_ORGANIZATION:
        stack = f"{organization}/{pulumi.get_project()}/{stack}"
    try:
        command = [str(find_pulumi()), "stack", "export", "--stack", stack, "--non-interactive"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    except (NoPulumi, subprocess.CalledProcessError) as error:
        why = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error
        checks.warnings.append(f"could not check that Pulumi's state has every running host: {why}")
        return None
    deployment = json.loads(done.stdout)["deployment"] or {}
    pending = [each["resource"] for each in deployment.get("pending_operations") or ()]
    return State(
        {each["id"] for each in deployment.get("resources") or () if "id" in each},
        {str(each.get("inputs", {}).get("displayName")) for each in pending},
    )
