"""Finds the processes that SIGKILL has not ended, because they are stuck in the kernel."""

from __future__ import annotations

import contextlib
import re
import signal

from .host import path_on_host


def unkillable() -> list[str]:
    """Like `python (pid 4242)`. Unlike its command line, a stuck process's status can always be read."""
    found = []
    for file in sorted(path_on_host("/proc").glob("[0-9]*/status")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = dict(re.findall(r"(?m)^(\w+):\t(.*)", file.read_text(errors="replace")))
            is_killed = int(status["ShdPnd"], 16) >> (signal.SIGKILL - 1) & 1
            has_ended = status["State"][0] in "ZX" and int(status["Threads"]) <= 1
            if is_killed and not has_ended:
                found.append(f"{status['Name']} (pid {file.parent.name})")
    return found
