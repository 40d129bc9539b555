"""`oci-slurm usage`: each user's hours and cost, and where all billed GPU-hours went."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from ...contract import stages
from ...contract.monitoring import Billed
from ...contract.results import Usage, UserUsage
from ...engine import kept
from ...layout import OWN_ACCOUNT
from ..healing.jobs import hostnames
from . import hours, ledger, runs, summaries
from .queue import gpus_charged


def prices() -> dict[str, float | None]:
    accounting = kept.last_payload(stages.ACCOUNTING)
    return accounting.usd_per_gpu_hour if accounting else {}


def by_user(listed: Iterable[runs.Run], usd: Mapping[str, float | None]) -> list[UserUsage]:
    rows: dict[tuple[str, str], UserUsage] = {}
    for run in listed:
        held, elapsed = dict(item.split("=", 1) for item in run.tres.split(",") if item), run.seconds / 3600
        if not (elapsed and held):
            continue
        row = rows.setdefault((run.user, run.account), UserUsage(run.user, run.account))
        gpu_hours = elapsed * gpus_charged(run.tres)
        row.gpu_hours += gpu_hours
        row.cpu_hours += elapsed * int(held.get("cpu", 0))
        groups = Counter(name.rpartition("-")[0] for name in hostnames(run.nodes))
        for group, count in groups.items() if gpu_hours else ():
            price = usd.get(group)
            share = gpu_hours * count / sum(groups.values())
            row.usd = None if price is None or row.usd is None else row.usd + share * price
    return sorted(rows.values(), key=lambda row: (-row.gpu_hours, row.user, row.account))


def note(instances: list[Billed]) -> None:
    """What Pulumi's state says of launches and terminations, which the bastion may not have seen."""
    groups = kept.payload_of(stages.MONITORING).groups
    with ledger.editing(time.time()) as book:
        book.confirm(
            [
                replace(each, gpus=groups[each.group].gpus) if each.group in groups else each
                for each in instances
            ]
        )


def report(since: str, until: str) -> Usage:
    now, usd = float(int(time.time())), prices()
    began = datetime.fromisoformat(since).timestamp()
    ended = now if until == "now" else min(now, datetime.fromisoformat(until).timestamp())
    listed = runs.between(began, ended, "--truncate") if began < ended else []
    with ledger.editing(now) as book:
        spans, counted_since = list(book.spans(began, ended)), book.began
    held = [
        hours.Run(hostnames(run.nodes), run.gpus, run.began, run.ended, run.blocked)
        for run in listed
        if (run.gpus or run.blocked) and run.account != OWN_ACCOUNT
    ]
    total, why = hours.add_up((span for _, span in spans), held)
    billed = [(usd.get(group), span.gpus * (span.ended - span.began) / 3600) for group, span in spans]
    measured, used = summaries.use_between(began, ended)
    # Samples only come close to Slurm's own count.
    scale = min(1, total.allocated / measured) if measured else 0
    return Usage(
        since,
        datetime.fromtimestamp(now).isoformat() if until == "now" else until,
        usd,
        by_user(listed, usd),
        total,
        why,
        measured * scale,
        used * scale,
        None
        if any(price is None for price, _ in billed)
        else sum((price or 0) * each for price, each in billed),
        datetime.fromtimestamp(counted_since).isoformat(timespec="seconds"),
    )
