"""The jobs that run or wait."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass

from ... import slurm
from ...layout import BILLING_PER_GPU

_COLUMNS = (
    "JobID JobArrayID UserName Account State NodeList tres-alloc SubmitTime StartTime Reason Name".split()
)


@dataclass(frozen=True)
class Job:
    number: str
    """What the metrics call it. An array's task has one of its own."""
    id: str
    user: str
    account: str
    state: str
    nodes: str
    gpus: int
    since: float
    """When it started, or when it was submitted if it waits."""
    reason: str
    name: str
    """The user's own text."""
    blocked: int = 0

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING"


def gpus_in(tres: str) -> int:
    found = re.search(r"gres/gpu=(\d+)", tres)
    return int(found[1]) if found else 0


def gpus_charged(tres: str) -> float:
    """More than a job's own, if it takes more than their share of the nodes' CPUs or memory."""
    held = dict(item.split("=", 1) for item in tres.split(",") if "=" in item)
    # In a partition with no weights, a job's billing is its number of CPUs.
    has_weights = held.get("billing") != held.get("cpu")
    return max(gpus_in(tres), int(held.get("billing", 0)) / BILLING_PER_GPU * has_weights)


def gpus_blocked(tres: str) -> int:
    """The whole GPUs whose share of CPUs or memory a job has taken. Slurm rounds billing down."""
    return int(gpus_charged(tres) - gpus_in(tres) + 0.01)


def parse(listed: str, mark: str) -> list[Job]:
    """`mark` ends each cell."""
    cells, jobs = listed.split(mark), []
    for row in zip(*[iter(cells)] * len(_COLUMNS)):
        number, shown, user, account, state, nodes, tres, submitted, started, reason, name = row
        since = started if state != "PENDING" and started.isdecimal() else submitted
        own = (number.strip(), shown, user, account, state, nodes)
        jobs.append(Job(*own, gpus_in(tres), float(since), reason, name, gpus_blocked(tres)))
    return jobs


def jobs() -> list[Job]:
    # A job's name can hold any separator that its user can guess, and line ends.
    mark = f"|{secrets.token_hex(8)}"
    columns = ",".join(f"{column}:{mark}" for column in _COLUMNS)
    return parse(
        slurm.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "--all", "--noheader", f"--Format={columns}"), mark
    )
