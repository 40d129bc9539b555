"""The commands that take hosts of a deployed stack out of service: patch, reboot, replace and terminate."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from ..bootstrap.sizing import PARALLEL
from ..cloud import census
from ..config.values import Seconds, did_you_mean
from ..pulumi_cli import find_pulumi, run_to_the_end
from ..scripts.contract import stages
from ..scripts.contract.encoding import decode
from ..scripts.contract.hosts import ROLE_TAG, ROLES_BY_TAG, Role, roles_of
from ..scripts.contract.payloads import Maintenance
from ..scripts.contract.results import Status
from ..scripts.layout import AUTOMATION_USER, HOST_COMMAND
from ..ssh import REPLACING, SshTarget
from .deployed import (
    BASTION,
    NotDeployed,
    bastion_in,
    cluster_resources,
    clusters_in,
    export_state,
    find_bastion,
    homes_in,
    import_state,
    instances_in,
    nodes_in,
    stack_resources,
    tags_of,
)
from .remote import Cluster, Stack, run_stage
from .usage import tell_bastion_of_nodes

Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="How long to wait for jobs. By default drainTimeout.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not have Pulumi ask first.")]
_REBOOT_SECONDS = 1800


def patch(
    nodes: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    batch: Annotated[int, typer.Option(min=1, help="How many nodes are out of service at once.")] = 2,
    bastion: Annotated[bool, typer.Option("--bastion", help="Patch the bastion instead.")] = False,
    timeout: Timeout = None,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Drain, update, reboot, validate and resume nodes, a batch at a time. Stops at the first bad batch."""
    if bastion and nodes:
        raise typer.BadParameter("give nodes or --bastion, not both")
    request, host = Maintenance(tuple(nodes or ()), seconds_of(timeout), batch), find_bastion(stack, cluster)
    if bastion:
        _wait_for_new_boot(host, run_stage(host, stages.PATCH_BASTION, request).old_boot_id)
    else:
        run_stage(host, stages.PATCH, request)


def reboot(nodes: list[str], timeout: Timeout = None, stack: Stack = None, cluster: Cluster = None) -> None:
    """Drain nodes, wait for their jobs, reboot and test them, and put them back in service."""
    request = Maintenance(tuple(dict.fromkeys(nodes)), seconds_of(timeout))
    run_stage(find_bastion(stack, cluster), stages.REBOOT, request)


def replace(
    host: Annotated[str, typer.Argument(help="A node, a login node, or `bastion`.")],
    timeout: Timeout = None,
    yes: Yes = False,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Wait for a host's jobs, then have `pulumi up` swap it for a new one. The host may be dead."""
    request, resources = Maintenance((host,), seconds_of(timeout)), cluster_resources(stack, cluster)
    instances = instances_in(resources)
    urn = instances[host]["urn"] if host in instances else _urns(resources, [host])[0]
    cluster_name = tags_of(instances[host])["oci-slurm-cluster"]
    # The program waits for the jobs, after Pulumi's question and just before the host goes.
    seconds = "" if request.timeout is None else request.timeout
    replacing = {REPLACING: f"{cluster_name}:{host}:{seconds}"}
    if host == BASTION:
        raise typer.Exit(int(bool(_pulumi(["up", "--replace", urn], yes, stack, replacing))))
    bastion = bastion_in(resources)
    run_stage(bastion, stages.REPLACE, request)
    if _pulumi(["up", "--replace", urn], yes, stack, replacing):
        run_stage(bastion, stages.NOT_REPLACED, request)
        raise typer.Exit(1)


def terminate(
    nodes: Annotated[list[str] | None, typer.Argument()] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every node, of every cluster unless --cluster names one.")
    ] = False,
    yes: Yes = False,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Terminate nodes now, with their jobs, and without the bastion.

    It succeeds only once OCI says that they are gone. The next `pulumi up` launches
    them again, unless they have left the stack file.
    """
    if bool(nodes) == everything:
        raise typer.BadParameter("name the nodes, or give --all")
    if everything and cluster is None:
        clusters = list(clusters_in(stack_resources(stack)).values())
    else:
        clusters = [cluster_resources(stack, cluster)]
    resources, saved = [resource for members in clusters for resource in members], export_state(stack)
    urns = [urn for members in clusters for urn in _urns(members, nodes or _compute_nodes(members))]
    # The dependents are stages. Deleting one runs nothing, and the next `up` makes it again.
    targets = [f"--target={urn}" for urn in urns]
    failed = bool(urns and _pulumi(["destroy", "--target-dependents", *targets], yes, stack))
    gone = set(urns) - {resource["urn"] for resource in (stack_resources(stack) if failed else ())}
    dropped = {resource["id"] for resource in resources if resource["urn"] in gone}
    if failed and not dropped:
        raise typer.Exit(1)
    ended = dict.fromkeys(dropped, time.time())
    are_gone = _are_gone(resources, dropped, everything and not failed, saved, stack)
    for members in clusters if are_gone and ended else ():
        tell_bastion_of_nodes(members, ended)
    if failed or not are_gone:
        raise typer.Exit(1)
    if not urns:
        print("This stack has no nodes.")


def _compute_nodes(resources: list[dict[str, Any]]) -> list[str]:
    instances = instances_in(resources).items()
    return [name for name, each in instances if Role.COMPUTE in roles_of(each["type"], each["inputs"])]


def _are_gone(
    resources: list[dict[str, Any]], dropped: set[str], everything: bool, saved: bytes, stack: str | None
) -> bool:
    """The provider takes a refused delete for done, so Pulumi may have dropped instances that run."""
    left: dict[str, census.Running] = {}
    try:
        for settings, compartment, tags in homes_in(resources):
            running = census.running_instances(settings, compartment)
            ours = census.owned(running, tags) if everything else []
            unwanted = dropped | {
                each.id for each in ours if Role.COMPUTE in ROLES_BY_TAG.get(each.tags.get(ROLE_TAG, ""), ())
            }
            left |= {each.id: each for each in running if each.id in unwanted}
    except census.Unknown as error:
        problem = f"The nodes may still run, and bill: OCI's instances could not be read: {error}"
        lost = dropped
    else:
        if not left:
            return True
        problem, lost = census.still_billing(list(left.values())), dropped & left.keys()
    print(f"error: {problem}", file=sys.stderr)
    if lost:
        import_state(saved, stack)
        print(
            "The state is as it was. Run this again with the permission `manage instance-family`.",
            file=sys.stderr,
        )
    if left.keys() - dropped:
        print("Terminate those that are not in Pulumi's state in the OCI console.", file=sys.stderr)
    return False


def seconds_of(timeout: str | None) -> int | None:
    try:
        return None if timeout is None else TypeAdapter(Seconds).validate_python(timeout)
    except ValidationError:
        raise typer.BadParameter("write it like 90s, 30m or 2h", param_hint="--timeout") from None


def _urns(resources: list[dict[str, Any]], names: Sequence[str]) -> list[str]:
    known = nodes_in(resources)
    for name in set(names) - known.keys():
        hint = did_you_mean(name, known) if known else "It has none."
        raise NotDeployed(f"this stack has no node {name}. {hint}")
    return [known[name] for name in names]


def _pulumi(arguments: Sequence[str], yes: bool, stack: str | None, env: Mapping[str, str] = {}) -> int:
    options = [f"--parallel={PARALLEL}", *["--yes"] * yes, *(["--stack", stack] if stack else [])]
    return run_to_the_end([find_pulumi(), *arguments, *options], os.environ | dict(env))


def _wait_for_new_boot(host: SshTarget, old_boot: str) -> None:
    print("The bastion reboots.", flush=True)
    deadline, why = time.monotonic() + _REBOOT_SECONDS, ""
    with host.ssh(AUTOMATION_USER) as login:
        while time.monotonic() < deadline:
            time.sleep(2)
            done = subprocess.run(
                [*login, "sudo", HOST_COMMAND, "status"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
            status = None if done.returncode else decode(Status, json.loads(done.stdout))
            if status and status.boot_id != old_boot and status.serving:
                print("The bastion is back, and Slurm answers.")
                return
            why = " ".join(status.problems) if status else done.stderr.strip()
    raise NotDeployed(f"the bastion is not back after 30 minutes. Look at its console in OCI. {why}")
