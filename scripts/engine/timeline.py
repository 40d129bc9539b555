"""When each stage of a deploy ran, and how much of that was the hosts' own work."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..contract.encoding import decode, dumps
from ..contract.results import StageTime
from ..layout import LOCAL_STATE
from .common import write_file

_FOLDER = Path(LOCAL_STATE, "timeline")
_KEPT = 200
_QUIET_SECONDS = 120


# A process runs one stage.
_current = StageTime(began=time.time())


def worked(seconds: float) -> None:
    _current.work += seconds


def lagged(name: str, seconds: float) -> None:
    _current.slowest[name] = _current.slowest.get(name, 0) + seconds


def waiting(gpus: Mapping[str, int]) -> None:
    _current.waiting.update(gpus)


def record(stage: str, passed: bool) -> None:
    """A file for each, since stages run side by side. A full disk must not fail a stage that worked."""
    _current.stage, _current.passed, _current.ended = stage, passed, time.time()
    with contextlib.suppress(OSError):
        write_file(_FOLDER / f"{_current.began:.3f}-{stage}.json", dumps(_current))
        for old in sorted(_FOLDER.glob("[0-9]*"))[:-_KEPT]:
            old.unlink()


def end_wait() -> None:
    """A revert ends it without a validation, and a command without a stage."""
    for path in sorted(_FOLDER.glob("[0-9]*"))[-1:]:
        entry = decode(StageTime, json.loads(path.read_text()))
        if not entry.ends_wait:
            with contextlib.suppress(OSError):
                write_file(path, dumps(replace(entry, ends_wait=True)))


def entries() -> list[StageTime]:
    return [decode(StageTime, json.loads(path.read_text())) for path in sorted(_FOLDER.glob("[0-9]*"))]


def may_be_between_stages() -> bool:
    """An `up` holds no lock then, and may be about to do the bastion's own work itself."""
    return time.time() - max((entry.ended for entry in entries()), default=0) < _QUIET_SECONDS


def failed_stages() -> list[str]:
    """Those whose latest run failed. Each runs again in the next `up`, also if the edit has been reverted."""
    return [name for name, entry in {entry.stage: entry for entry in entries()}.items() if not entry.passed]
