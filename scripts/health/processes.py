"""Finds the processes that a signal has killed but not ended, because they are stuck in the kernel."""

from __future__ import annotations

import contextlib
import signal

from .host import path_on_host

# The fields of /proc/PID/stat, counted from the one after the name.
_STATE, _FLAGS, _THREADS, _PENDING = 0, 6, 17, 28
_PF_EXITING = 0x4
# Any fatal signal shows as a pending SIGKILL, until the process begins to exit.
_KILL = 1 << (signal.SIGKILL - 1)


def unkillable() -> list[str]:
    """Like `python (pid 4242)`. It reads no command line, since that of a stuck process can hang it."""
    found = []
    for file in sorted(path_on_host("/proc").glob("[0-9]*/stat")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = file.read_text(errors="replace").partition("(")[2].rpartition(")")
            fields = rest.split()
            is_dying = int(fields[_PENDING]) & _KILL or int(fields[_FLAGS]) & _PF_EXITING
            has_ended = fields[_STATE] in "ZX" and int(fields[_THREADS]) <= 1
            if is_dying and not has_ended:
                found.append(f"{name} (pid {file.parent.name})")
    return found
