#!/opt/oci-slurm/python3 -IB
"""Every command for researchers is a link to this file, and runs by the link's name."""

import importlib
import signal
import sys
from pathlib import Path

_COMMANDS = {
    "device-query": "device_query:main",
    "deviceQuery": "device_query:main",
    "disk-quota": "disk_quota:main",
    "job-report": "job_report:main",
    "jupyter-job": "jupyter_job:main",
    "qdel": "gridengine.control:qdel",
    "qlogin": "gridengine.submit:qlogin",
    "qstat": "gridengine.control:qstat",
    "qsub": "gridengine.submit:qsub",
    "ray-cluster": "ray_cluster:main",
}

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    name = Path(sys.argv[0]).name
    module, _, function = _COMMANDS[name].partition(":")
    refused = importlib.import_module("scripts.user.common").Refused
    try:
        sys.exit(getattr(importlib.import_module(f"scripts.user.{module}"), function)(sys.argv[1:]))
    except refused as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
