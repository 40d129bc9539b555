"""`oci-slurm lab`."""

from typing import Annotated

import typer

from ..lab import control, machine, sandbox
from ..lab.place import Lab
from .dashboard import Out, Port, show
from .stackfile import DEFAULT_FILE, File

PASS_THROUGH = {"ignore_unknown_options": True, "allow_interspersed_args": False}
RealTools = Annotated[
    bool,
    typer.Option(
        "--real-tools",
        envvar="OCI_SLURM_LAB_REAL_TOOLS",
        help="Use the real enroot, pyxis and pulumi-command, and fail if they cannot be downloaded.",
    ),
]

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Rehearse a stack on this machine. Needs Linux and root.",
)


@app.command()
def prepare(real_tools: RealTools = False) -> None:
    """Install and build what the lab needs. `lab up` does this too."""
    control.prepare(Lab.from_environment(), real_tools)


@app.command()
def up(
    file: File = DEFAULT_FILE,
    pulumi: Annotated[
        list[str] | None, typer.Argument(help="After --: more arguments for `pulumi up`.")
    ] = None,
    real_tools: RealTools = False,
) -> None:
    """Run the real `pulumi up` on the lab, starting the lab if need be."""
    raise typer.Exit(1 if control.up(Lab.from_environment(), file, pulumi or [], real_tools) else 0)


@app.command(context_settings=PASS_THROUGH)
def run(command: Annotated[list[str], typer.Argument(help="After --: such as `pulumi preview`.")]) -> None:
    """Run a command against the lab's stack."""
    raise typer.Exit(control.run_inside(Lab.from_environment(), command))


@app.command(context_settings=PASS_THROUGH)
def ssh(command: Annotated[list[str] | None, typer.Argument(help="After --: as for ssh.")] = None) -> None:
    """Log in to the lab's bastion as the admin, or run a command there."""
    raise typer.Exit(control.ssh(Lab.from_environment(), command or []))


@app.command()
def dashboard(out: Out = None, port: Port = 0) -> None:
    """Serve the lab's dashboard where this machine's browser can reach it."""
    machine.require_root()
    lab = Lab.from_environment()
    show(sandbox.inside(lab, control.bastion_login(lab)), out, port)


@app.command()
def fault(node: str, kind: Annotated[str, typer.Argument(help=", ".join(control.FAULTS))]) -> None:
    """Break a host, or the cloud as `cloud`. Mend it with `none`."""
    control.fault(Lab.from_environment(), node, kind)


@app.command()
def restart(hosts: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None) -> None:
    """Reboot hosts."""
    control.restart(Lab.from_environment(), hosts or [])


@app.command()
def down() -> None:
    """Remove the lab: its hosts, disks, network and stack. The cached image stays."""
    control.down(Lab.from_environment())
