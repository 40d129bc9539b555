"""Running `oci-slurm-host` on a deployed stack's bastion."""

import contextlib
import shlex
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from ..scripts.contract import runbook
from ..scripts.contract.encoding import versioned
from ..scripts.contract.output import read_result
from ..scripts.contract.stages import Payload, Result, Stage
from ..scripts.layout import AUTOMATION_USER, HOST_COMMAND, RESULT_MARK
from ..ssh import SSH_FAILED, SshTarget
from .deployed import Unreachable

Stack = Annotated[str | None, typer.Option("--stack", "-s", help="By default, the selected stack.")]
Cluster = Annotated[str | None, typer.Option(help="Which one, in a stack that has several.")]


def fetch(bastion: SshTarget, *words: str) -> bytes:
    with bastion.ssh(AUTOMATION_USER) as login:
        command = [*login, shlex.join(["sudo", HOST_COMMAND, *words])]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    _end_unless_good(done.returncode)
    return done.stdout


def run_stage(bastion: SshTarget, stage: Stage[Payload, Result], payload: Payload) -> Result:
    """Shows its progress, and returns its result."""
    ending = ""
    with (
        bastion.ssh(AUTOMATION_USER) as login,
        subprocess.Popen(
            [*login, "sudo", HOST_COMMAND, "stage", stage.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as session,
    ):
        assert session.stdin and session.stdout
        with contextlib.suppress(BrokenPipeError), session.stdin:
            session.stdin.write(versioned(payload))
        for line in session.stdout:
            if ending or line.startswith(RESULT_MARK):
                ending += line
            else:
                print(line, end="", flush=True)
    _end_unless_good(session.returncode)
    return read_result(stage.result, ending)


def save(output: Path, data: bytes, option: str = "--output") -> None:
    try:
        # Reports name users and their jobs.
        output.touch(mode=0o600)
        output.write_bytes(data)
    except OSError as error:
        raise typer.BadParameter(f"cannot write {output}: {error.strerror}", param_hint=option) from None
    print(output)


def _end_unless_good(code: int) -> None:
    if code == SSH_FAILED:
        raise Unreachable(
            "no connection to the bastion. Check that this address is in adminCidrs, that your key is "
            "in ssh-agent, and that the deploy got past the access stage. "
            + runbook.see(runbook.DEAD_BASTION)
        )
    if code:
        raise typer.Exit(1)
