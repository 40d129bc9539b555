"""Reaching a node from the bastion."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import bundle
from ..contract.encoding import digest, dumps, versioned
from ..contract.output import read_result
from ..layout import AUTOMATION_USER, OWN_FOLDER, RESULT_MARK, RUN, SECRETS, STATE
from . import package_server
from .common import write_file
from .job import Job, Result
from .records import NodeRecord
from .runner import STEP_SECONDS

NODE_KEY = Path(SECRETS, "node_key")
_HOST_KEYS = Path(STATE, "host-keys")
_SOCKETS = Path(RUN, "connections")
_SSH_FAILED = 255
_OPTIONS = (
    "BatchMode=yes",
    "CheckHostIP=no",
    "ConnectTimeout=10",
    "GlobalKnownHostsFile=/dev/null",
    "HashKnownHosts=no",
    "IdentitiesOnly=yes",
    "LogLevel=ERROR",
    "ServerAliveCountMax=4",
    "ServerAliveInterval=15",
    "UpdateHostKeys=no",
)
# Long enough to reach the next stage.
_IDLE_SECONDS = 60
_sharing, _only_known = threading.Event(), threading.Event()

given_up: dict[str, str] = {}
"""A command on a node that is named here ends within a second, by raising `TooSlow` with the text."""


class Unreachable(Exception):
    pass


class TooSlow(Exception):
    pass


def share_connections() -> None:
    """From now on, and until `stop_sharing`, the commands for one node use one login."""
    _SOCKETS.mkdir(mode=0o700, exist_ok=True)
    _sharing.set()


def stop_sharing() -> None:
    """A connection that nobody can find ends by itself."""
    _sharing.clear()
    for socket in _SOCKETS.glob("*"):
        socket.unlink(missing_ok=True)


def refuse_unknown_hosts() -> None:
    """For a process without the nodes' lock. It could pin the key of a host that has just been forgotten."""
    _only_known.set()


def _socket(node: NodeRecord, user: str) -> Path:
    return _SOCKETS / digest(node.identity, node.address, user)


def command_line(node: NodeRecord, command: Sequence[str], user: str = AUTOMATION_USER) -> list[str]:
    options = [*_OPTIONS, f"HostKeyAlias={node.name}", f"UserKnownHostsFile={_HOST_KEYS / node.name}"]
    # The first key seen is kept, and any other is refused until the node's identity changes.
    options.append(f"StrictHostKeyChecking={'yes' if _only_known.is_set() else 'accept-new'}")
    # The image's own user logs in for one job only.
    if user == AUTOMATION_USER and _sharing.is_set():
        sharing = f"ControlPath={_socket(node, user)}"
        options += ["ControlMaster=auto", sharing, f"ControlPersist={_IDLE_SECONDS}"]
    ssh = ["ssh", "-F", "/dev/null", "-i", str(NODE_KEY), *(f"-o{option}" for option in options)]
    return [*ssh, f"{user}@{node.address}", shlex.join(command)]


def run(
    node: NodeRecord,
    command: Sequence[str],
    stdin: str = "",
    user: str = AUTOMATION_USER,
    timeout: float = 120,
) -> subprocess.CompletedProcess[str]:
    _HOST_KEYS.mkdir(exist_ok=True)
    Path(RUN).mkdir(exist_ok=True)
    # A file in memory, not a pipe: Python stops feeding a pipe once a wait for the process has timed out.
    with tempfile.TemporaryFile(dir=RUN) as source:
        source.write(stdin.encode())
        source.seek(0)
        process = subprocess.Popen(
            command_line(node, command, user), stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    with process:
        try:
            stdout, stderr = (data.decode(errors="replace") for data in _output(process, node, timeout))
        except BaseException:
            process.kill()
            _socket(node, user).unlink(missing_ok=True)
            raise
    if process.returncode == _SSH_FAILED:
        raise Unreachable((stderr.strip().splitlines() or ["the connection dropped"])[-1])
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _output(process: subprocess.Popen[bytes], node: NodeRecord, timeout: float) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        if node.name in given_up:
            raise TooSlow(given_up[node.name])
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=1)
    raise Unreachable(f"no answer in {timeout:.0f} s")


def wait_until_up(node: NodeRecord, seconds: float, user: str = AUTOMATION_USER, old_boot: str = "") -> None:
    """Return once the node answers, from a boot other than `old_boot`."""
    deadline = time.monotonic() + seconds
    while True:
        # A connection from before a reboot may neither answer nor end.
        _socket(node, user).unlink(missing_ok=True)
        try:
            answer = run(node, ["cat", "/proc/sys/kernel/random/boot_id"], user=user, timeout=30)
            if answer.returncode == 0 and answer.stdout.split()[-1:] != [old_boot]:
                return
            why = answer.stderr.strip() or "it has not restarted"
        except Unreachable as error:
            why = str(error)
        if time.monotonic() > deadline:
            after = " after its reboot" if old_boot else ""
            raise Unreachable(f"no SSH login at {node.address} within {seconds:.0f} s{after}: {why}")
        time.sleep(1)


def run_job(node: NodeRecord, job: Job, user: str = AUTOMATION_USER) -> Result:
    """The scripts travel only to a node that is not known to have them, or turns out to have lost them."""
    job = replace(job, package_store=package_server.invitation(node.address))
    limit, result = STEP_SECONDS * (len(job.steps) or 1), None
    if node.has_scripts:
        result = _result(run(node, bundle.installed("job"), dumps(job), user, limit))
    if result:
        return result
    done = run(node, bundle.receiver("job"), versioned(job, bundle=bundle.files()), user, limit)
    if result := _result(done):
        node.facts["scripts"] = bundle.release()
    return result or Result("the steps could not be started", done.stdout + done.stderr)


def _result(done: subprocess.CompletedProcess[str]) -> Result | None:
    has_ended = not done.returncode and f"\n{RESULT_MARK}" in f"\n{done.stdout}"
    return read_result(Result, done.stdout) if has_ended else None


def forget(name: str) -> None:
    (_HOST_KEYS / name).unlink(missing_ok=True)


def also_trust(name: str, public_key: str) -> None:
    """Before a host is given that key."""
    line, pinned = f"{name} {' '.join(public_key.split()[:2])}\n", (_HOST_KEYS / name).read_text()
    if line not in pinned:
        write_file(_HOST_KEYS / name, pinned + line)


def publish_host_keys(bastion: str) -> None:
    """Every host's ssh client reads this file, so logins inside the cluster never prompt."""
    key = " ".join(Path("/etc/ssh/ssh_host_ed25519_key.pub").read_text().split()[:2])
    pinned = [path.read_text() for path in sorted(_HOST_KEYS.glob("*"))]
    write_file(Path(OWN_FOLDER, "known_hosts"), "".join([f"{bastion} {key}\n", *pinned]))
