"""Keeps a removed node or partition in Slurm, since Slurm would end a job that names it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection
from pathlib import Path

from ... import slurm
from ...contract.lifecycle import REMOVED
from ...engine.common import listed
from ...layout import STATE

_PARTITIONS = Path(STATE, "partitions.conf")


def _jobs_by(field: str) -> dict[str, list[str]]:
    """`field` is squeue's letter for the partitions or for the nodes that a job asks for."""
    jobs: dict[str, list[str]] = {}
    for line in slurm.run("squeue", "--all", "--noheader", f"--format=%i %{field}").splitlines():
        job, _, names = line.partition(" ")
        expanded = (
            slurm.run("scontrol", "show", "hostnames", names).split() if "[" in names else names.split(",")
        )
        for name in expanded:
            jobs.setdefault(name, []).append(job)
    return jobs


def retired_partitions(wanted: Collection[str]) -> dict[str, bool]:
    """Closes our unwanted partitions to new jobs, and says for each whether a job is seen to name it.

    None is ever deleted. A job that was submitted to several partitions shows only the one that it runs in,
    and yet Slurm ends it if any of the others goes.
    """
    ours = (
        re.findall(r"^NodeSet=group_(\S+)", _PARTITIONS.read_text(), re.MULTILINE)
        if _PARTITIONS.exists()
        else []
    )
    unwanted = sorted(set(ours) - set(wanted))
    for name in unwanted:
        # A run that was killed may not have had the controller read the file.
        with contextlib.suppress(slurm.SlurmError):
            slurm.run("scontrol", "update", f"PartitionName={name}", "State=DRAIN")
    named = _jobs_by("P") if unwanted else {}
    return {name: name in named for name in unwanted}


def delete_removed_nodes() -> None:
    removed = [name for name, state in slurm.nodes().items() if state.reason.startswith(REMOVED)]
    named = _jobs_by("n") if removed else {}
    for name in removed:
        if name not in named:
            slurm.delete(name)


def release_jobs_that_did_not_fit() -> None:
    """Slurm holds for good a job that no node suits, also when the nodes were away only for a moment."""
    rows = map(str.split, slurm.run("squeue", "--all", "--noheader", "--format=%A %r").splitlines())
    if held := [row[0] for row in rows if row[1:] == ["BadConstraints"]]:
        with contextlib.suppress(slurm.SlurmError):
            slurm.run("scontrol", "release", ",".join(held))


def stranded_jobs(groups: Collection[str]) -> list[str]:
    """A sentence for each node or partition that is gone, and that queued jobs wait for."""
    removed = {name for name, state in slurm.nodes().items() if state.reason.startswith(REMOVED)}
    by_partition = _jobs_by("P")
    has_a_future = {job for name, jobs in by_partition.items() if name in (*groups, "gpu") for job in jobs}
    stranded = [(name, "ReqNodeList=", jobs) for name, jobs in _jobs_by("n").items() if name in removed]
    stranded += [
        (name, "Partition=NAME", [j for j in jobs if j not in has_a_future])
        for name, jobs in by_partition.items()
    ]
    return [
        f"Job {listed(jobs)} waits for {name}, which is gone. Cancel it, or: scontrol update JobId=ID {cure}"
        for name, cure, jobs in stranded
        if jobs
    ]
