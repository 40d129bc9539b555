"""The Pulumi program that engine.py times: ours, with a note of what it used."""

import atexit
import json
import os
import resource
import runpy
from pathlib import Path


def _write_usage() -> None:
    # Not ru_maxrss, which starts at that of the process that forked this one.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    used = resource.getrusage(resource.RUSAGE_SELF)
    usage = {"cpu": used.ru_utime + used.ru_stime, "megabytes": int(status["VmHWM"].split()[0]) / 1000}
    Path(os.environ["OCI_SLURM_LAB_DIR"], "usage.json").write_text(json.dumps(usage))


atexit.register(_write_usage)
runpy.run_path(str(Path(__file__).resolve().parents[1] / "__main__.py"))
