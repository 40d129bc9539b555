"""`job-report`: what a job has done with its GPUs, CPUs and memory. The bastion writes the report."""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import re
import socket
import time
from pathlib import Path

from ..layout import JOB_REPORT_PORT
from .common import Refused, output

_SECONDS = 120
_PAUSES = (0, 1, 2, 4, 8, 15)


def _ask(bastion: str, job: str) -> dict[str, str]:
    """The bastion drops a connection while it is writing too many reports."""
    for pause in _PAUSES:
        time.sleep(pause * random.uniform(0.5, 1.5))
        with (
            contextlib.suppress(ConnectionError, ValueError),
            socket.create_connection((bastion, JOB_REPORT_PORT), _SECONDS) as connection,
        ):
            connection.sendall(output(["munge", f"--string=job-report {job}"]).encode())
            return dict(json.load(connection.makefile("rb")))
    raise TimeoutError


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="job-report", description="Show how well a job of yours uses what it has."
    )
    parser.add_argument("job", help="its number, or NUMBER_TASK for a task of an array")
    job = parser.parse_args(argv).job.strip()
    if not re.fullmatch(r"[1-9]\d{0,8}([_+]\d{1,9})?", job, re.ASCII):
        parser.error("give a job's number, such as 1234, or 1234_7 for a task of an array")
    bastion = re.findall(
        r"^SlurmctldHost=.*\((.*)\)", Path("/etc/slurm/slurm.conf").read_text(), re.MULTILINE
    )[0]
    try:
        answer = _ask(bastion, job)
    except OSError:
        raise Refused("the bastion does not answer. Try again in a minute, and then tell an admin.") from None
    if "error" in answer:
        raise Refused(answer["error"])
    print(answer["report"])
    return 0
