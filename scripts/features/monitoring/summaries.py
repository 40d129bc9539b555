"""What each GPU did in each run of a job. It is stored when the run ends, and so outlasts the metrics."""

from __future__ import annotations

import json
import math
import os
import shutil
import sqlite3
import time
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import NamedTuple

from . import database, runs
from .places import DATA
from .prometheus import Prometheus
from .runs import Run

_SCHEMA = """
CREATE TABLE clock (summed_until REAL);
INSERT INTO clock VALUES (NULL);
CREATE TABLE runs (job TEXT, began REAL, ended REAL, gpus TEXT, PRIMARY KEY (job, began));
CREATE INDEX by_end ON runs (ended);
CREATE TABLE minutes (minute INTEGER PRIMARY KEY, measured REAL, used REAL);
"""
_KEPT_SECONDS = 400 * 86400
_SHARE_OF_THE_DISK = 0.1
# slurmdbd can hear of a job's end late, as after its own restart.
_LOOK_BACK_SECONDS = 3600
_WORK_SECONDS = 10
_QUERIES = (
    ("avg", "avg_over_time", "DCGM_FI_DEV_GPU_UTIL"),
    ("sum", "count_over_time", "DCGM_FI_DEV_GPU_UTIL"),
    ("max", "max_over_time", "DCGM_FI_DEV_FB_USED"),
    ("min", "min_over_time", "DCGM_FI_DEV_FB_FREE"),
    ("avg", "avg_over_time", "DCGM_FI_DEV_SM_CLOCK"),
    ("avg", "avg_over_time", "oci_slurm_gpu_throttled"),
)


class GpuUse(NamedTuple):
    """Stored as a list, so a new field goes last, with a default."""

    node: str
    gpu: int
    percent: float
    samples: float
    most_mb: float | None
    least_free_mb: float | None
    megahertz: float | None
    throttled: float | None
    """The share of the time."""


def measure(prometheus: Prometheus, run: Run) -> list[GpuUse]:
    figures: dict[tuple[str, int], list[float | None]] = defaultdict(lambda: [None] * len(_QUERIES))
    window = math.ceil(run.ended - run.began)
    for column, (across, over, metric) in enumerate(_QUERIES if run.gpus and window else ()):
        query = f'{across} by (instance, gpu) ({over}({metric}{{hpc_job="{int(run.number)}"}}[{window}s]))'
        for labels, value in prometheus.at(query, run.ended):
            figures[labels["instance"], int(labels["gpu"])][column] = round(value, 2)
        if not figures:
            break
    return [GpuUse._make([*key, *row]) for key, row in sorted(figures.items()) if row[0] is not None]


def are_kept() -> bool:
    return os.path.ismount(DATA)


def _opened() -> AbstractContextManager[sqlite3.Connection]:
    return database.transaction(DATA / "jobs.db", _SCHEMA)


def stored(run: Run) -> list[GpuUse] | None:
    if not are_kept():
        return None
    with _opened() as db:
        row = db.execute(
            "SELECT gpus FROM runs WHERE job = ? AND began = ?", (run.number, run.began)
        ).fetchone()
    return [GpuUse(*each) for each in json.loads(row[0])] if row else None


def store_ended_runs(prometheus: Prometheus, now: float) -> None:
    """As many as it can in a few seconds. The next call goes on from there."""
    with _opened() as db:
        since = (db.execute("SELECT * FROM clock").fetchone()[0] or now) - _LOOK_BACK_SECONDS
        known = set(db.execute("SELECT job, began FROM runs WHERE ended >= ?", (since,)))
    ended = [
        run for run in runs.between(since, now) if run.gpus and not run.is_running and run.ended >= since
    ]
    deadline, rows, reached = time.monotonic() + _WORK_SECONDS, [], now
    for run in sorted(ended, key=lambda run: run.ended):
        if time.monotonic() > deadline:
            reached = run.ended
            break
        if (run.number, run.began) not in known:
            rows.append((run.number, run.began, run.ended, json.dumps(measure(prometheus, run))))
    with _opened() as db:
        _prune(db, now)
        db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", rows)
        db.execute("UPDATE clock SET summed_until = ?", (reached,))


def _prune(db: sqlite3.Connection, now: float) -> None:
    db.execute("DELETE FROM runs WHERE ended < ?", (now - _KEPT_SECONDS,))
    db.execute("DELETE FROM minutes WHERE minute < ?", ((now - _KEPT_SECONDS) / 60,))
    size, pages, free = (
        db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_size", "page_count", "freelist_count")
    )
    if size * (pages - free) > shutil.disk_usage(DATA).total * _SHARE_OF_THE_DISK:
        oldest = "SELECT rowid FROM runs ORDER BY ended LIMIT (SELECT COUNT(*) / 20 + 1 FROM runs)"
        db.execute(f"DELETE FROM runs WHERE rowid IN ({oldest})")


def add_use(now: float, measured: float, used: float) -> None:
    """In GPU-seconds, of the GPUs that users' jobs held."""
    with _opened() as db:
        db.execute("INSERT OR IGNORE INTO minutes VALUES (?, 0, 0)", (now // 60,))
        adding = "UPDATE minutes SET measured = measured + ?, used = used + ? WHERE minute = ?"
        db.execute(adding, (measured, used, now // 60))


def use_between(since: float, until: float) -> tuple[float, float]:
    """Measured and used GPU-hours, in the minutes that the period touches."""
    if not are_kept():
        return 0, 0
    with _opened() as db:
        query = "SELECT TOTAL(measured), TOTAL(used) FROM minutes WHERE minute >= ? AND minute < ?"
        measured, used = db.execute(query, (since // 60, until / 60)).fetchone()
    return measured / 3600, used / 3600
