"""Measure the time and peak memory of one run of `oci-slurm`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A process's peak memory starts at the size of its parent, so a small parent must start the command.
_SMALL_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss])
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.megabytes:.0f} MB"


def measure(*words: str, **variables: str) -> Usage:
    """Runs the installed command, which must succeed."""
    command = [sys.executable, "-c", _SMALL_PARENT, str(Path(sys.executable).with_name("oci-slurm")), *words]
    began = time.perf_counter()
    cpu_seconds, peak = json.loads(subprocess.check_output(command, env=os.environ | variables))
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Usage(time.perf_counter() - began, cpu_seconds, megabytes)
