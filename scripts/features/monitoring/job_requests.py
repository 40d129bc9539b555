"""Answers one `job-report`. The request is a munge credential, which proves who asks from any host."""

from __future__ import annotations

import contextlib
import grp
import pwd
import re
import signal
import subprocess
import sys
import time

from ... import slurm
from ...contract import stages
from ...contract.encoding import dumps
from ...engine import kept
from ...engine.common import StageFailed
from ...engine.records import Records
from ..healing import words
from ..healing.incidents import Journal
from . import costs, job_report, runs, summaries
from .prometheus import NoMetrics, Prometheus
from .snapshot import is_simulated

_ADMINS = "oci-slurm-admins"
_REQUEST_BYTES, _REQUEST_SECONDS = 4096, 5
_MEGABYTES = {"": 2**-20, "K": 2**-10, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}


class Refused(Exception):
    pass


def megabytes(tres: str) -> float | None:
    found = re.search(r"\bmem=([\d.]+)([KMGTP]?)", tres)
    return float(found[1]) * _MEGABYTES[found[2]] if found else None


def cpu_seconds(tres: str) -> float | None:
    found = re.search(r"\bcpu=(?:(\d+)-)?(?:(\d+):)?(\d+):([\d.]+)", tres)
    return (
        sum(float(part or 0) * size for part, size in zip(found.groups(), (86400, 3600, 60, 1)))
        if found
        else None
    )


def _steps_use(run: runs.Run) -> list[str]:
    """What each step of the run has used, as TRES."""
    columns = ("--noheader", "--parsable2", f"--jobs={run.number}")
    ended = slurm.run(
        "sacct", "--duplicates", *columns, "--format=JobIDRaw,Start,TRESUsageInTot", is_exact=True
    )
    used = [
        tres
        for step, start, tres in (line.split("|") for line in ended.splitlines())
        if step.startswith(f"{run.number}.") and start.isdecimal() and run.began <= int(start) <= run.ended
    ]
    if run.is_running:
        with contextlib.suppress(slurm.SlurmError):
            used += slurm.run(
                "sstat", "--allsteps", *columns, "--format=TRESUsageInTot", timeout=30
            ).splitlines()
    return used


def _has_task(row: str, job: str) -> bool:
    """An array's tasks that wait share a row, such as 15_[2-9:2%1], which sacct lists only for the array."""
    array, _, task = job.partition("_")
    ranges = re.findall(r"[\[,](\d+)(?:-(\d+))?(?::(\d+))?", row) if row.startswith(f"{array}_[") else []
    return any(int(task) in range(int(a), int(b or a) + 1, int(step or 1)) for a, b, step in ranges)


def own_runs(job: str, user: str | None) -> list[runs.Run]:
    """One that waits is last. `user` is None for an admin. Others do not learn of another's job."""
    found = [run for run in runs.listed(f"--jobs={job.partition('_')[0]}") if user in (None, run.user)]
    if parts := [run.id for run in found if re.match(rf"{re.escape(job)}[_+]", run.id)]:
        example = next((each for each in parts if "[" not in each), f"{job}_TASK")
        raise Refused(f"job {job} has several tasks or parts. Name one, as in: job-report {example}")
    own = [run for run in found if job in (run.id, run.number)]
    if not (own or any(_has_task(run.id, job) for run in found)):
        raise Refused(f"there is no job {job}{' of yours' * bool(user)}. `sacct` lists your recent jobs.")
    if not any(run.tres for run in own):
        raise Refused(f"job {job} has not started, so there is nothing to report.")
    return sorted(own, key=lambda run: (not run.tres, run.began))


def report(job: str, user: str | None) -> str:
    every, settings = own_runs(job, user), kept.payload_of(stages.MONITORING)
    own = [run for run in every if run.tres]
    # The latest run, unless it has had too little time to show anything.
    shown = next((run for run in reversed(own) if run.seconds >= 2 * settings.interval), own[-1])
    gpus, no_metrics = None if shown.is_running else summaries.stored(shown), ""
    try:
        gpus = summaries.measure(Prometheus(), shown) if gpus is None else gpus
    except NoMetrics as error:
        no_metrics = str(error) if settings.enabled else "monitoring is turned off"
    used = _steps_use(shown)
    seconds = [each for each in map(cpu_seconds, used) if each is not None]
    rows = costs.by_user(own, costs.prices())
    name = slurm.run(
        "sacct", "--allocations", "--noheader", "--parsable2", f"--jobs={shown.id}", "--format=JobName"
    )
    return job_report.text(
        job_report.Facts(
            name=name.partition("\n")[0][:200],
            runs=[*own, *[every[-1]] * (not every[-1].tres)],
            gpus=gpus or [],
            shown=shown,
            cpus=int(re.findall(r"\bcpu=(\d+)", shown.tres)[0]),
            cpu_seconds=sum(seconds) if seconds else None,
            memory_mb=megabytes(shown.tres) or 0,
            peak_mb=max(filter(None, map(megabytes, used)), default=None),
            gpu_hours=sum(row.gpu_hours for row in rows),
            usd=None if any(row.usd is None for row in rows) else sum(row.usd or 0 for row in rows),
            faults=[
                words.to_owner(incident, rescue)
                for incident in Journal.load().incidents
                for rescue in incident.rescues
                if rescue.job == shown.id
            ],
            no_metrics=no_metrics,
            is_simulated=is_simulated(Records.load(), Prometheus(), time.time()),
        )
    )


def _asked() -> tuple[str, str | None]:
    signal.alarm(_REQUEST_SECONDS)
    credential = sys.stdin.buffer.readline(_REQUEST_BYTES)
    signal.alarm(0)
    done = subprocess.run(
        ["unmunge", "--numeric", "--keys=UID"], input=credential, capture_output=True, check=False
    )
    found = re.fullmatch(rb"UID: +(\d+)\n\njob-report ([1-9]\d{0,8}(?:[_+]\d{1,9})?)", done.stdout)
    if done.returncode or not found:
        raise Refused("the bastion cannot tell who asks. Ask an admin to check munge and this host's clock.")
    try:
        user = pwd.getpwuid(int(found[1])).pw_name
    except KeyError:
        raise Refused("you have no account on the bastion.") from None
    return found[2].decode(), None if user == "root" or user in grp.getgrnam(_ADMINS).gr_mem else user


def answer() -> None:
    try:
        print(dumps({"report": report(*_asked())}))
    except (Refused, StageFailed, slurm.SlurmError) as error:
        print(dumps({"error": str(error).removeprefix("because ")}))
