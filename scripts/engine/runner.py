"""`oci-slurm-host job`: runs a list of bash steps on this host.

A deploy starts this a dozen times on every node, and importing dataclasses, typing and tempfile would double
what each start costs. So it reads and writes the plain JSON of the types in job.py.
"""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ..layout import LOGS, RESULT_MARK, RUN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LAUNCHER = Path(__file__).with_name("shell") / "run.sh"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"
_KEPT_BYTES = 200_000
# Room for the largest image imports. A step that waits on something has a shorter limit of its own.
STEP_SECONDS = 4 * 3600
_TIMED_OUT = 124


def log_path(name: str) -> Path:
    return Path(LOGS, f"{name}.log")


def run(job: dict[str, Any], progress: Callable[[str], None] = lambda _: None) -> dict[str, object]:
    Path(LOGS).mkdir(mode=0o750, exist_ok=True)
    Path(RUN).mkdir(exist_ok=True)
    folder = Path(RUN, f"job-{os.urandom(8).hex()}")
    folder.mkdir(mode=0o700)
    try:
        return _run_in(folder, job, progress)
    finally:
        subprocess.call(["/bin/rm", "-rf", "--one-file-system", folder])


def _run_in(folder: Path, job: dict[str, Any], progress: Callable[[str], None]) -> dict[str, object]:
    """Output goes to a file, not to the caller, so that the steps outlive a dropped link."""
    with log_path(job["name"]).open("a+b") as log, (folder / "facts").open("x+") as facts:
        fcntl.flock(log, fcntl.LOCK_EX)
        start, failure, began = log.seek(0, os.SEEK_END), "", time.monotonic()
        for index, step in enumerate(job["steps"]):
            progress(step["name"])
            log.write(f"== {time.strftime('%F %T')} {step['name']}\n".encode())
            log.flush()
            if code := _run_step(job, step, folder / str(index), facts.name):
                failure = f"step {step['name']} {'timed out' if code == _TIMED_OUT else 'failed'}"
                break
        log.seek(max(start, log.seek(0, os.SEEK_END) - _KEPT_BYTES))
        return {
            "failure": failure,
            "log": log.read().decode(errors="replace"),
            "facts": dict(line.split("=", 1) for line in facts.read().splitlines()),
            "seconds": time.monotonic() - began,
        }


def _run_step(job: dict[str, Any], step: dict[str, Any], inputs: Path, facts: str) -> int:
    inputs.mkdir(mode=0o700)
    store = {} if job["packageStore"] is None else {"package-store": job["packageStore"]}
    for name, text in (step["files"] | store).items():
        (inputs / name).write_text(text, encoding="utf-8")
    env = {**os.environ, **step["variables"]}
    env.update(INPUT=str(inputs), FACTS=facts, PATH=_PATH, LC_ALL="C.UTF-8", HOME="/root")
    command = ["timeout", str(STEP_SECONDS), "bash", str(_LAUNCHER), step["feature"], step["name"]]
    # A second descriptor for the log, so that a daemon that a step starts cannot inherit the lock.
    with log_path(job["name"]).open("ab") as output:
        return subprocess.call(
            command, cwd="/", env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )


def main(_: list[str]) -> int:
    print(RESULT_MARK + json.dumps(run(json.load(sys.stdin))))
    return 0
