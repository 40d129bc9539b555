"""The command lines."""

import contextlib
import sys
import time
from typing import Annotated

import typer

from ..deployed import NotDeployed
from ..maintain import Yes, seconds_of
from ..remote import Cluster, Stack

_POLL_SECONDS = 5
_LONGEST_WAIT_SECONDS = 3 * 3600


def autopilot(
    once: Annotated[bool, typer.Option("--once", help="Do what is wanted now, and return.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Launch again, after failures or a shortage have stopped that.")
    ] = False,
    stack: Stack = None,
    cluster: Annotated[str | None, typer.Option(help="By default, every cluster of the stack.")] = None,
) -> None:
    """Launch nodes for waiting jobs, terminate idle ones, and replace those that the healer has retired."""
    # Pulumi's SDK takes a while to import.
    from .loop import run

    raise typer.Exit(int(run(stack, cluster, once, resume)))


def wait(stack: Stack = None) -> None:
    """Return once no update, such as the autopilot's, has the stack's lock."""
    from .program import Busy, Failed, Program

    program, told, deadline = Program(stack), "", time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        try:
            with contextlib.ExitStack() as files:
                config = None
                # Until an update has succeeded, there is only the project's own.
                with contextlib.suppress(Failed):
                    config = files.enter_context(program.deployed_config())
                return program.require_free(config)
        except Busy as busy:
            if time.monotonic() > deadline:
                raise NotDeployed(f"{busy} If that update is dead, run `pulumi cancel`.") from None
            if told != (told := str(busy)):
                print(f"Waiting. {busy}", flush=True)
            time.sleep(_POLL_SECONDS)


def rollout(
    batch: Annotated[
        int | None,
        typer.Option(min=1, help="How many nodes go at once. By default 2, or a tenth of a large group."),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long to wait for a batch's jobs. By default no limit."),
    ] = None,
    yes: Yes = False,
    stack: Stack = None,
    cluster: Cluster = None,
) -> None:
    """Deploy the stack file, and bring the nodes to their new image in batches as they fall idle."""
    from .program import Failed, Program
    from .rollout import Rollout
    from .updates import Refused, Updater

    if not (yes or sys.stdin.isatty()):
        raise typer.BadParameter("there is no terminal to ask at, so give it", param_hint="--yes")
    try:
        Rollout(Updater(Program(stack), cluster), batch, seconds_of(timeout)).run(must_ask=not yes)
    except (Failed, Refused) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
