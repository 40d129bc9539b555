"""Finds the processes that a signal has killed but not ended, because they are stuck in the kernel."""

from __future__ import annotations

import contextlib
import signal

from .host import path_on_host

# The fields of /proc/PID/stat, counted from the one after the name.
_STATE, _FLAGS, _PENDING = 0, 6, 28
_PF_EXITING = 0x4
# Any fatal signal shows as a pending SIGKILL, until the process begins to exit.
_KILL = 1 << (signal.SIGKILL - 1)


def unkillable() -> list[str]:
    """Like `python (pid 4242)`. It reads no command line, since that of a stuck process can hang it."""
    found = set()
    for process in path_on_host("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in (process / "task").iterdir():
                stat = (thread / "stat").read_text(errors="replace")
                name, _, rest = stat.partition("(")[2].rpartition(")")
                fields = rest.split()
                is_dying = int(fields[_PENDING]) & _KILL or int(fields[_FLAGS]) & _PF_EXITING
                if is_dying and fields[_STATE] not in "ZX":
                    found.add(f"{name} (pid {process.name})")
    return sorted(found)
