"""The `oci-slurm` command. Exit codes: 0 good, 1 the answer is no, 2 wrong usage or an unreadable file."""

import importlib.metadata
import sys
from typing import Annotated

import typer

from ..config import ConfigError
from ..config.stackfile import UnreadableFile
from ..lab.place import LabError
from ..project import CannotInit
from ..pulumi_cli import NoPulumi
from . import lab, maintain, operate, project, stackfile, status
from .autopilot.commands import autopilot, rollout, wait
from .dashboard import dashboard
from .deployed import NotDeployed
from .diagnose import diagnose
from .judge import judge
from .recover import recover
from .review import review
from .usage import usage

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(project.init)
app.command()(stackfile.check)
app.command()(stackfile.plan)
app.command()(review)
app.command()(judge)
app.command()(diagnose)
app.command()(status.status)
app.command(context_settings=lab.PASS_THROUGH)(operate.ssh)
app.command()(operate.validate)
app.command()(operate.report)
app.command()(dashboard)
app.command()(usage)
app.command()(operate.support_bundle)
app.command()(maintain.patch)
app.command()(maintain.reboot)
app.command()(maintain.replace)
app.command()(maintain.terminate)
app.command()(recover)
app.command()(autopilot)
app.command()(rollout)
app.command()(wait)
app.command()(project.schema)
app.add_typer(lab.app, name="lab")


def _version(asked: bool) -> None:
    if asked:
        print(importlib.metadata.version("oci-slurm"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Check, rehearse and operate a Slurm GPU cluster on Oracle Cloud."""


def main() -> None:
    try:
        app()
    except (CannotInit, ConfigError, LabError, NoPulumi, NotDeployed, UnreadableFile) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ConfigError) else 2)
