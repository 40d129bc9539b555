"""`oci-slurm support-bundle`: logs and states in one archive, without the cluster's secrets."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import re
import subprocess
import tarfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from .. import slurm
from ..engine import ssh
from ..engine.common import StageFailed
from ..engine.records import NodeRecord, Records
from ..layout import HOST_COMMAND, LOGS, SECRETS, STATE, VALIDATION_RUNS
from ..notify import settings

_KEPT_BYTES = 2_000_000
_MOST_NODES = 32
_UNITS = ("mariadb", "munge", "nfs-server", "slurmctld", "slurmd", "slurmdbd", "oci-slurm@*")
_EVERY_HOST = {
    "failed-units": ["systemctl", "--failed"],
    "journal": ["journalctl", "--lines=3000", *(f"--unit={unit}" for unit in _UNITS)],
    "kernel": ["dmesg"],
    "mounts": ["findmnt"],
    "system": ["cat", "/etc/os-release", "/proc/version"],
}
_BASTION = {
    "disks": ["df", "--local"],
    "nodes": ["scontrol", "--all", "show", "node"],
    "queue": ["squeue", "--all"],
    "scheduler": ["sdiag"],
}
_NODE = {
    "gpus": ["nvidia-smi", "-q"],
    "health": [HOST_COMMAND, "health", "--json"],
    "rdma": ["rdma", "link"],
    "slurmd": ["tail", "--lines=3000", "/var/log/slurm/slurmd.log"],
}
# What users may have typed into a job's name or command.
_LOOKS_SECRET = re.compile(rb"nvapi-[\w-]+|(?i:(?<=password[ =])|(?<=token=))\S+")


def write(out: IO[bytes], asked: Sequence[str]) -> None:
    secrets, nodes = _secrets(), _nodes(asked)
    with tarfile.open(fileobj=out, mode="w|gz") as archive:
        for name, data in _contents(nodes):
            clean = scrubbed(data, secrets)
            entry = tarfile.TarInfo(f"oci-slurm-support/{name}")
            entry.size, entry.mtime = len(clean), int(time.time())
            archive.addfile(entry, io.BytesIO(clean))


def scrubbed(data: bytes, secrets: Sequence[bytes]) -> bytes:
    for secret in sorted(secrets, key=len, reverse=True):
        data = data.replace(secret, b"[removed]")
    return _LOOKS_SECRET.sub(b"[removed]", data)


def _secrets() -> list[bytes]:
    notifications = settings.load()
    given = (
        notifications.password,
        notifications.webhook,
        notifications.heartbeat,
        notifications.remote_write_password,
    )
    secrets = [value.encode() for value in given if value]
    for path in Path(SECRETS).rglob("*"):
        if path.is_file() and path.suffix != ".pub":
            data = path.read_bytes()
            encoded = base64.b64encode(data)
            words = [line.split()[-1] for line in data.splitlines() if line.split()]
            secrets += [
                word for word in (*words, encoded, *base64.encodebytes(data).split()) if len(word) >= 12
            ]
    return secrets


def _contents(nodes: list[NodeRecord]) -> Iterator[tuple[str, bytes]]:
    latest = max(VALIDATION_RUNS.glob("*"), default=None)
    paths = [*Path(LOGS).rglob("*.log"), *Path("/var/log/slurm").glob("*.log")]
    paths += [Path(STATE, "records.json"), Path(STATE, "lifecycles.json")]
    paths += [Path("/etc/slurm", f"{name}.conf") for name in ("cgroup", "partitions", "slurm", "topology")]
    for path in [*paths, *(latest.iterdir() if latest else ())]:
        with contextlib.suppress(OSError), path.open("rb") as file:
            if file.seek(max(file.seek(0, os.SEEK_END) - _KEPT_BYTES, 0)):
                file.readline()
            yield f"bastion{path}", file.read()
    for name, command in {**_EVERY_HOST, **_BASTION}.items():
        done = subprocess.run(["timeout", "30", *command], capture_output=True, check=False)
        yield f"bastion/{name}.txt", done.stdout + done.stderr
    with ThreadPoolExecutor(_MOST_NODES) as pool:
        for outputs in pool.map(_from_node, nodes):
            yield from outputs


def _nodes(asked: Sequence[str]) -> list[NodeRecord]:
    """Those asked for; or else those in trouble first."""
    records, known = Records(), {}
    with contextlib.suppress(StageFailed, slurm.SlurmError):
        records = Records.load()
        known = slurm.nodes()
    if asked:
        return records.named(asked)
    fine = {name for name, node in known.items() if node.responding and not node.drained}
    return sorted(records.nodes.values(), key=lambda node: node.name in fine)[:_MOST_NODES]


def _from_node(node: NodeRecord) -> list[tuple[str, bytes]]:
    outputs = []
    try:
        for name, command in {**_EVERY_HOST, **_NODE}.items():
            done = ssh.run(node, ["sudo", "-n", "timeout", "60", *command])
            outputs.append((f"{node.name}/{name}.txt", (done.stdout + done.stderr).encode()))
    except ssh.Unreachable as error:
        outputs.append((f"{node.name}/unreachable.txt", f"{error}\n".encode()))
    return outputs
