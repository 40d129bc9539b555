"""The commands for a deployed stack. They work after a failed `up` too."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..scripts.contract import runbook, stages
from ..scripts.contract.encoding import decode
from ..scripts.contract.payloads import Maintenance
from ..scripts.contract.results import StageTime
from ..ssh import SSH_FAILED
from . import timeline
from .deployed import bastion_in, bastion_of_any_release, cluster_resources, find_bastion, nodes_in
from .remote import Cluster, Stack, fetch, run_stage, save


def ssh(
    command: Annotated[list[str] | None, typer.Argument(help="After --: as for ssh.")] = None,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Log in to the bastion as the admin, or run a command there."""
    with bastion_of_any_release(cluster_resources(stack, cluster)).ssh() as login:
        code = subprocess.call([*login, *(command or [])])
    if code == SSH_FAILED:
        entry = runbook.see(runbook.DEAD_BASTION)
        print(f"If the bastion did not answer, run `oci-slurm status`. {entry}", file=sys.stderr)
    raise typer.Exit(code)


def validate(
    nodes: Annotated[list[str] | None, typer.Argument(help="By default all that are idle.")] = None,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Test nodes again: drain the bad ones, and put mended ones back in service."""
    run_stage(find_bastion(stack, cluster), stages.VALIDATE, Maintenance(tuple(dict.fromkeys(nodes or ()))))


def report(
    stack: Stack = None,
    cluster: Cluster = None,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False)] = Path("nccl-report.html"),
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the timeline as JSON, and fetch no page.")
    ] = False,
) -> None:
    """Show the last deploy's timeline, and fetch the latest validation report, one HTML page."""
    resources = cluster_resources(stack, cluster)
    bastion = bastion_in(resources)
    entries = [decode(StageTime, entry) for entry in json.loads(fetch(bastion, "timeline"))]
    deploy = timeline.last_deploy(entries, timeline.launch_times(resources, nodes_in(resources)))
    if as_json:
        print(json.dumps({"timeline": deploy and deploy.document()}, indent=2))
        return
    # Standard output is the page's name alone, for scripts.
    if deploy:
        print(deploy.text(), file=sys.stderr)
    section = deploy.html().encode() if deploy else b""
    save(output, fetch(bastion, "report").replace(b"</body>", section + b"</body>"))


def support_bundle(
    nodes: Annotated[list[str] | None, typer.Argument(help="By default 32, those in trouble first.")] = None,
    stack: Stack = None,
    cluster: Cluster = None,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False)] = Path(
        "oci-slurm-support.tar.gz"
    ),
) -> None:
    """Fetch logs and states as one archive, with the cluster's secrets removed."""
    bastion = bastion_of_any_release(cluster_resources(stack, cluster))
    save(output, fetch(bastion, "support-bundle", "--", *(nodes or [])))
