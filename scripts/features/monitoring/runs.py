"""Each run of a job, from Slurm's accounting. A requeued job has several."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ... import slurm
from .queue import gpus_blocked, gpus_in

# No field here holds a user's own text.
_COLUMNS = "JobIDRaw,JobID,User,Account,State,Start,End,ElapsedRaw,AllocTRES,NodeList"


@dataclass(frozen=True)
class Run:
    number: str
    id: str
    user: str
    account: str
    state: str
    began: float
    ended: float
    """Now, for one that runs."""
    seconds: int
    """Less any time for which it was suspended."""
    tres: str
    nodes: str

    @property
    def gpus(self) -> int:
        return gpus_in(self.tres)

    @property
    def blocked(self) -> int:
        return gpus_blocked(self.tres)

    @property
    def is_running(self) -> bool:
        return self.state in ("RUNNING", "SUSPENDED")


def parse(listed: str, now: float) -> list[Run]:
    runs = []
    for line in listed.splitlines():
        number, shown, user, account, state, start, end, seconds, tres, nodes = line.split("|")
        ended = float(end) if end.isdecimal() else now
        began = float(start) if start.isdecimal() and tres else ended
        runs.append(
            Run(number, shown, user, account, state.split()[0], began, ended, int(seconds), tres, nodes)
        )
    return runs


def listed(*selection: str) -> list[Run]:
    options = (
        "--allusers",
        "--allocations",
        "--duplicates",
        "--noheader",
        "--parsable2",
        f"--format={_COLUMNS}",
    )
    return parse(slurm.run("sacct", *options, *selection, timeout=600, is_exact=True), time.time())


def between(since: float, until: float, *more: str) -> list[Run]:
    start, end = (time.strftime("%FT%T", time.localtime(each)) for each in (since, until))
    return listed(f"--starttime={start}", f"--endtime={end}", *more)
