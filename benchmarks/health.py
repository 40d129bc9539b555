"""Time the check before a job, and measure `oci-slurm diagnose` on a 1 GB log."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oci_slurm.scripts.layout import HOST_COMMAND

from .deploy import Deploy
from .figures import Figure, at_most
from .stacks import new_lab
from .usage import measure

_RUNS = 20
_PREFIX = "Jan  2 03:04:05 gpu-0 kernel: [ 1234.567890] "
_FILLERS = {
    "ordinary lines": _PREFIX + "audit: type=1400 audit(1893553445.123:456): operation=open\n",
    "application Xids": _PREFIX + "NVRM: Xid (PCI:0000:1b:00): 13, pid=700, Graphics Exception\n",
}


def before_job() -> Iterator[Figure]:
    with new_lab() as lab:
        deploy = Deploy(lab)
        deploy.up(2)
        check = f"time sudo {HOST_COMMAND} health --before-job >/dev/null"
        script = f"set -e; TIMEFORMAT=%R; for _ in {{1..{_RUNS}}}; do {check}; done 2>&1"
        seconds = map(float, deploy.bastion("ssh gpu-0 bash", stdin=script).split())
        yield at_most("The check before a job, on simulated GPUs", statistics.median(seconds), 1, " s")


def diagnose() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "syslog"
        for name, filler in _FILLERS.items():
            with log.open("w") as stream:
                for _ in range(1000):
                    stream.write(filler * (1_000_000 // len(filler)))
            seconds, _, megabytes = measure("diagnose", str(log))
            yield at_most(f"1 GB of {name}, in {seconds:.0f} s", megabytes, 200, " MB")
