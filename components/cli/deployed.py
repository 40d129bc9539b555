"""Finds a deployed stack's bastion. It reads resource state: a failed `up` leaves no stack outputs."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ..cloud.census import OWNER_TAGS
from ..pulumi_cli import find_pulumi
from ..scripts.contract import runbook
from ..scripts.contract.encoding import VERSION
from ..scripts.contract.hosts import roles_of
from ..scripts.contract.stages import ACCESS, HOST_KEY
from ..ssh import SshTarget

BASTION = "bastion"
_CLUSTER_TYPE = "oci-slurm:index:GpuCluster"
# Among a provider's inputs in the state.
_ENGINES_OWN = ("__defaults", "__internal", "pluginDownloadURL", "version")


class NotDeployed(Exception):
    pass


class Unreachable(NotDeployed):
    pass


def cluster_resources(stack: str | None, cluster: str | None) -> list[dict[str, Any]]:
    """The resources of the cluster that is meant, and the providers."""
    return chosen_cluster(stack_resources(stack), cluster)[1]


def chosen_cluster(resources: list[dict[str, Any]], cluster: str | None) -> tuple[str, list[dict[str, Any]]]:
    clusters = clusters_in(resources)
    if cluster is None and len(clusters) <= 1:
        return next(iter(clusters.items()), ("", []))
    if cluster in clusters:
        return cluster, clusters[cluster]
    names = ", ".join(clusters) or "none"
    if cluster is None:
        raise NotDeployed(f"this stack has several clusters. Say which one with --cluster: {names}.")
    raise NotDeployed(f"this stack has no cluster {cluster}. It has: {names}.")


def clusters_in(resources: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """By the name that the program gives each `GpuCluster`."""
    providers = [resource for resource in resources if resource["type"].startswith("pulumi:providers:")]
    clusters, members = {}, {}
    # The state lists a parent before its children.
    for resource in resources:
        if resource["type"] == _CLUSTER_TYPE:
            members[resource["urn"]] = clusters[resource["urn"].split("::", 3)[-1]] = [*providers]
        elif resource.get("parent") in members:
            members[resource["urn"]] = members[resource["parent"]]
            members[resource["urn"]].append(resource)
    return clusters


def find_bastion(stack: str | None, cluster: str | None) -> SshTarget:
    return bastion_in(cluster_resources(stack, cluster))


def stack_resources(stack: str | None) -> list[dict[str, Any]]:
    # A stack that was never deployed has null here.
    return list(
        (json.loads(export_state(stack, "--show-secrets"))["deployment"] or {}).get("resources") or []
    )


def export_state(stack: str | None, *options: str) -> bytes:
    # The terminal stays attached, for the passphrase prompt.
    done = subprocess.run(_stack_command(stack, "export", *options), stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise NotDeployed(
            "cannot read the stack. Run this in the project's folder, and name one with --stack."
        )
    return done.stdout


def import_state(state: bytes, stack: str | None, advice: str = "") -> None:
    """`state` has its secrets encrypted. On a failure it is kept in a file, unless there is other advice."""
    with tempfile.NamedTemporaryFile(prefix="oci-slurm-state-", suffix=".json", delete=False) as file:
        file.write(state)
    failed = subprocess.run(_stack_command(stack, "import", "--file", file.name), check=False).returncode
    if failed and not advice:
        raise NotDeployed(f"cannot put the state back. Run: pulumi stack import --file {file.name}")
    Path(file.name).unlink()
    if failed:
        raise NotDeployed(f"cannot change the state. {advice}")


def _stack_command(stack: str | None, *words: str) -> list[str]:
    return [str(find_pulumi()), "stack", *words, *(["--stack", stack] if stack else [])]


def homes_in(resources: list[dict[str, Any]]) -> list[tuple[dict[str, Any], str, dict[str, str]]]:
    """For each cluster: its provider's settings, its compartment, and the tags that mark what is its own."""
    by_urn = {resource["urn"]: resource for resource in resources}
    homes = {}
    for resource in resources:
        inputs = revealed(resource.get("inputs") or {}) if resource["type"].startswith("oci:") else {}
        tags = inputs.get("freeformTags") or {}
        if tags.keys() >= set(OWNER_TAGS):
            provider = resource["provider"].rpartition("::")[0]
            settings = revealed(by_urn[provider].get("inputs") or {})
            settings = {key: value for key, value in settings.items() if key not in _ENGINES_OWN}
            place = (provider, inputs["compartmentId"], tags["oci-slurm-cluster"])
            homes[place] = (settings, inputs["compartmentId"], tags)
    return list(homes.values())


def instances_in(resources: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """One cluster's, by the name of the node, or BASTION."""
    instances = {}
    for resource in resources:
        inputs = revealed(resource.get("inputs") or {})
        if roles_of(resource["type"], inputs):
            instances[
                inputs["displayName"].removeprefix(f"{inputs['freeformTags']['oci-slurm-cluster']}-")
            ] = resource
    return instances


def tags_of(resource: dict[str, Any]) -> dict[str, str]:
    return dict(revealed(resource["inputs"])["freeformTags"])


def nodes_in(resources: list[dict[str, Any]]) -> dict[str, str]:
    """Each node's URN, by its name."""
    return {name: instance["urn"] for name, instance in instances_in(resources).items() if name != BASTION}


def bastion_in(resources: list[dict[str, Any]]) -> SshTarget:
    """Refuses one with another release's scripts, which would misread a request and act on other nodes."""
    access = _stage(resources, ACCESS.name)
    if access and json.loads(revealed(access["inputs"]["stdin"])).get("version") != VERSION:
        raise NotDeployed(
            "the cluster runs another release of oci-slurm than this command. Run `pulumi up` first, or use "
            f"the release that deployed it. {runbook.see(runbook.UPGRADING)}"
        )
    return bastion_of_any_release(resources)


def bastion_of_any_release(resources: list[dict[str, Any]]) -> SshTarget:
    reached = _stage(resources, HOST_KEY)
    if not reached:
        raise NotDeployed("this stack has no bastion that Pulumi has reached yet. Run `pulumi up`.")
    outputs = revealed(reached["outputs"])
    connection, host_key = outputs["connection"], outputs["stdout"].strip().rpartition("\n")[2]
    return SshTarget(connection["host"], connection["user"], host_key, connection.get("privateKey"))


def _stage(resources: list[dict[str, Any]], name: str) -> dict[str, Any] | None:
    commands = (each for each in resources if each["type"] == "command:remote:Command")
    return next((each for each in commands if each["urn"].endswith(f"-{name}")), None)


def revealed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "plaintext" in value:
        return revealed(json.loads(value["plaintext"]))
    return {key: revealed(item) for key, item in value.items()}
