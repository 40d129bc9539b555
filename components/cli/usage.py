"""`oci-slurm usage`."""

import contextlib
import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from ..scripts.contract.encoding import decode, dumps
from ..scripts.contract.hosts import Role, roles_of
from ..scripts.contract.monitoring import Billed, Instances, launch_time
from ..scripts.contract.results import Usage
from ..scripts.layout import AUTOMATION_USER, HOST_COMMAND
from .deployed import NotDeployed, bastion_in, cluster_resources, instances_in, revealed
from .remote import Cluster, Stack, fetch
from .stackfile import AsJson

_TELL_SECONDS = 30


def _moment(text: str, option: str) -> str:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = datetime.min
    if not 2000 <= moment.year < 3000:
        raise typer.BadParameter("write it like 2026-03-01 or 2026-03-01T14:30", param_hint=option)
    return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()


def usage(
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="On the bastion's clock. By default the start of this month."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="A date means the start of that day. By default now.")
    ] = None,
    stack: Stack = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """Show where the billed GPU-hours went, and each user's hours and their cost."""
    start = _moment(since or datetime.now(UTC).strftime("%Y-%m-01"), "--since")
    end = _moment(until, "--until") if until else "now"
    if until and end <= start:
        raise typer.BadParameter(f"give a time after {start}, or an earlier --since", param_hint="--until")
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")
    resources = cluster_resources(stack, cluster)
    tell_bastion_of_nodes(resources)
    used = decode(Usage, json.loads(fetch(bastion_in(resources), "usage", start, end)))
    if used.until < start:
        raise typer.BadParameter(f"it is only {used.until} on the bastion", param_hint="--since")
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(csv_rows(used))
    else:
        print(dumps(used, indent=2) if as_json else "\n".join(lines(used)))


def tell_bastion_of_nodes(resources: list[dict[str, Any]], ended: dict[str, float] | None = None) -> None:
    """It sees neither the nodes of an `up` that failed while launching, nor `terminate`. It may be dead."""
    nodes = []
    for name, each in instances_in(resources).items():
        outputs = revealed(each.get("outputs") or {})
        launched = launch_time(outputs.get("timeCreated"))
        if launched and Role.COMPUTE in roles_of(each["type"], each["inputs"]):
            group, address = name.rpartition("-")[0], outputs.get("privateIp") or ""
            nodes.append(Billed(each["id"], name, group, address, 0, launched, (ended or {}).get(each["id"])))
    with (
        contextlib.suppress(NotDeployed, subprocess.TimeoutExpired),
        bastion_in(resources).ssh(AUTOMATION_USER) as login,
    ):
        command = [*login, "sudo", HOST_COMMAND, "note-instances"]
        subprocess.run(
            command,
            input=dumps(Instances(nodes)).encode(),
            capture_output=True,
            timeout=_TELL_SECONDS,
            check=False,
        )


def _billed_lines(used: Usage) -> Iterator[str]:
    hours = used.gpu_hours

    def total(label: str, value: float, note: str = "") -> str:
        share = f"{value / hours.billed:.0%}" if hours.billed else ""
        return f"{label:<36}{value:>12,.2f}  {share:>4}  {note}".rstrip()

    yield f"GPU-hours from {max(used.since, used.counted_since)} to {used.until}"
    yield total("billed", hours.billed, "" if used.billed_usd is None else f"${used.billed_usd:,.2f}")
    yield total("  allocated to jobs", hours.allocated)
    if used.measured_gpu_hours:
        share = used.used_gpu_hours / used.measured_gpu_hours
        yield total(
            "    really used",
            used.used_gpu_hours,
            f"{share:.0%} of the {used.measured_gpu_hours:,.2f} measured",
        )
    yield total("  idle", hours.idle)
    yield total("  unavailable", hours.unavailable)
    for reason, value in sorted(used.why_unavailable.items(), key=lambda item: -item[1]):
        yield total(f"    {reason}", value)


def lines(used: Usage) -> Iterator[str]:
    if used.counted_since < used.until:
        yield from _billed_lines(used)
    else:
        yield f"Billed GPU-hours are known only from {used.counted_since}."
    width = max(
        len(text) for text in ["ACCOUNT", *(text for row in used.users for text in (row.user, row.account))]
    )
    line = f"{{:<{width}}}  {{:<{width}}}  {{:>12}}  {{:>12}}  {{:>12}}".format
    yield f"\nEach user's jobs, from {used.since}"
    yield line("USER", "ACCOUNT", "GPU-HOURS", "CPU-HOURS", "USD")
    for row in used.users:
        cost = "unknown" if row.usd is None else f"{row.usd:,.2f}"
        yield line(row.user, row.account, f"{row.gpu_hours:,.2f}", f"{row.cpu_hours:,.2f}", cost)
    yield "\nA user's hours include the GPUs that their jobs blocked by taking a node's CPUs or memory."
    yield "USD is for GPUs alone, at unconfirmed list prices unless usdPerGpuHour is set."


def _cell(value: str | float | None) -> str:
    """A spreadsheet runs a cell that starts like a formula. Admins can name accounts with sacctmgr too."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None else f"{value:.4f}"


def csv_rows(used: Usage) -> Iterator[list[str]]:
    hours, counted = used.gpu_hours, max(used.since, used.counted_since)
    yield ["since", "until", "kind", "reason", "user", "account", "gpu_hours", "cpu_hours", "usd"]
    totals = [
        ("billed", "", hours.billed, used.billed_usd),
        ("allocated", "", hours.allocated, None),
        ("idle", "", hours.idle, None),
        *(("unavailable", reason, value, None) for reason, value in used.why_unavailable.items()),
        ("measured", "", used.measured_gpu_hours, None),
        ("used", "", used.used_gpu_hours, None),
    ]
    for kind, reason, value, usd in totals if counted < used.until else ():
        yield list(map(_cell, (counted, used.until, kind, reason, "", "", value, None, usd)))
    for row in used.users:
        cells = (
            used.since,
            used.until,
            "user",
            "",
            row.user,
            row.account,
            row.gpu_hours,
            row.cpu_hours,
            row.usd,
        )
        yield list(map(_cell, cells))
