"""The jobs that run or wait."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass

from ... import slurm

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

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING"


def gpus_in(tres: str) -> int:
    found = re.search(r"gres/gpu=(\d+)", tres)
    return int(found[1]) if found else 0


def parse(listed: str, mark: str) -> list[Job]:
    """`mark` ends each cell."""
    cells, jobs = listed.split(mark), []
    for row in zip(*[iter(cells)] * len(_COLUMNS)):
        number, shown, user, account, state, nodes, tres, submitted, started, reason, name = row
        since = started if state != "PENDING" and started.isdecimal() else submitted
        jobs.append(
            Job(number.strip(), shown, user, account, state, nodes, gpus_in(tres), float(since), reason, name)
        )
    return jobs


def jobs() -> list[Job]:
    # A job's name can hold any separator that its user can guess, and line ends.
    mark = f"|{secrets.token_hex(8)}"
    columns = ",".join(f"{column}:{mark}" for column in _COLUMNS)
    return parse(
        slurm.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "--all", "--noheader", f"--Format={columns}"), mark
    )
