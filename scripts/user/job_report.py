"""`job-report`: what a job has done with its GPUs, CPUs and memory. The bastion writes the report."""

from __future__ import annotations

import argparse
import json
import re
import socket
from pathlib import Path

from ..layout import JOB_REPORT_PORT
from .common import Refused, output

_SECONDS = 120


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="job-report", description="Show how well a job of yours uses what it has."
    )
    parser.add_argument("job", help="its number, or NUMBER_TASK for a task of an array")
    job = parser.parse_args(argv).job.strip()
    if not re.fullmatch(r"\d{1,10}([_+]\d{1,10})?", job, re.ASCII):
        parser.error("give a job's number, such as 1234, or 1234_7 for a task of an array")
    bastion = re.findall(
        r"^SlurmctldHost=.*\((.*)\)", Path("/etc/slurm/slurm.conf").read_text(), re.MULTILINE
    )[0]
    try:
        with socket.create_connection((bastion, JOB_REPORT_PORT), _SECONDS) as connection:
            connection.sendall(output(["munge", f"--string=job-report {job}"]).encode())
            answer = json.load(connection.makefile("rb"))
    except (OSError, ValueError):
        raise Refused("the bastion does not answer. Try again in a minute, and then tell an admin.") from None
    if "error" in answer:
        raise Refused(answer["error"])
    print(answer["report"])
    return 0
