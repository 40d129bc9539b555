"""`oci-slurm dashboard`."""

import contextlib
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ..dashboard import server
from ..scripts.contract import runbook
from ..scripts.layout import AUTOMATION_USER, HOST_COMMAND
from ..ssh import SSH_FAILED
from .deployed import NotDeployed, find_bastion
from .remote import Cluster, Stack, save

Out = Annotated[
    Path | None, typer.Option(dir_okay=False, metavar="FILE", help="Write the page as one file, and end.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. By default any that is free.")]
_SECONDS = 80


def dashboard(
    out: Out = None,
    port: Port = 0,
    grafana: Annotated[
        bool, typer.Option("--grafana", help="Print a dashboard for Grafana, and end.")
    ] = False,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Serve a live page of faults, GPU use, the queue and cost, on this machine."""
    if grafana:
        file = Path(server.__file__).with_name("grafana.json")
        return save(out, file.read_bytes(), "--out") if out else print(file.read_text("utf-8"), end="")
    with find_bastion(stack, cluster).ssh(AUTOMATION_USER) as login:
        return show(login, out, port)


def show(login: Sequence[str], out: Path | None, port: int) -> None:
    def ask(*words: str) -> bytes:
        command = [*login, shlex.join(["sudo", HOST_COMMAND, *words])]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise server.NoAnswer(f"the bastion has not answered in {_SECONDS} s.") from None
        if done.returncode == SSH_FAILED:
            raise server.NoAnswer(f"no connection to the bastion {runbook.see(runbook.DEAD_BASTION)}")
        if done.returncode:
            raise server.NoAnswer(done.stderr.decode(errors="replace").strip().removeprefix("error: "))
        return done.stdout

    try:
        if out:
            return save(out, server.saved_page(ask).encode(), "--out")
        server.snapshot(ask)
    except server.NoAnswer as error:
        raise NotDeployed(str(error)) from None
    try:
        listening = server.Server(ask, port)
    except OSError as error:
        raise typer.BadParameter(f"{error.strerror}. Choose another, or none.", param_hint="--port") from None
    print(f"Open {listening.url}\nCtrl-C ends it.", flush=True)
    with listening, contextlib.suppress(KeyboardInterrupt):
        listening.serve_forever()
    return None
