"""A node's present faults, as its checks leave them for the healer. A reboot or a reset clears them."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from dataclasses import dataclass, field

from ..contract.encoding import decode, dumps
from .findings import Finding, failures
from .host import path_on_host

_FILE = "/run/oci-slurm-faults"


@dataclass(frozen=True)
class Fault:
    finding: Finding
    since: float


@dataclass(frozen=True)
class Faults:
    faults: tuple[Fault, ...] = ()
    is_complete: bool = False
    """Every check has run since the last reboot or reset."""


@dataclass(frozen=True)
class Report(Faults):
    """What a node's watcher answers."""

    life: str = ""
    """Changes with each reboot, and with each attempt at a reset."""
    now: float = 0
    facts: dict[str, str] = field(default_factory=dict)
    gpus: dict[str, int] = field(default_factory=dict)
    """Slurm's index of each GPU, by what `findings.gpu_at` makes of its address."""


def merged(known: Faults, findings: list[Finding], began: float, is_complete: bool) -> Faults:
    """A check that began before a fault was found cannot show that it has passed."""
    checked = {each.check for each in findings}
    faults = {
        fault.finding.check: fault
        for fault in known.faults
        if fault.since > began or not (is_complete or fault.finding.check in checked)
    }
    since = {(fault.finding.check, fault.finding.breaks): fault.since for fault in known.faults}
    faults |= {
        each.check: Fault(each, since.get((each.check, each.breaks), began)) for each in failures(findings)
    }
    return Faults(tuple(faults.values()), known.is_complete or is_complete)


def load() -> Faults:
    with contextlib.suppress(OSError, ValueError), path_on_host(_FILE).open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return decode(Faults, json.load(file))
    return Faults()


def last_checked() -> float | None:
    with contextlib.suppress(OSError):
        return path_on_host(_FILE).stat().st_mtime
    return None


def note(findings: list[Finding], began: float, is_complete: bool = False) -> list[Finding]:
    """Returns the faults that another check has found meanwhile."""
    known = Faults()
    with (
        contextlib.suppress(OSError),
        os.fdopen(os.open(path_on_host(_FILE), os.O_RDWR | os.O_CREAT, 0o600), "r+") as file,
    ):
        fcntl.flock(file, fcntl.LOCK_EX)
        with contextlib.suppress(ValueError):
            known = decode(Faults, json.load(file))
        file.seek(0)
        file.write(dumps(merged(known, findings, began, is_complete)))
        file.truncate()
    failed = {each.check for each in failures(findings)}
    newer = [each.finding for each in known.faults if began < each.since <= time.time()]
    return [each for each in newer if each.check not in failed]
