"""Asks a node which job steps run on it, whatever Slurm believes."""

from __future__ import annotations

import re
import socket

from . import ssh
from .records import NodeRecord

_SSH_PORT = 22
# It reads no other command line, since that of a process stuck in the GPU driver can hang the reader.
LIST = """cd /proc && for pid in [0-9]*; do
    read -r name <$pid/comm && [ "$name" = slurmstepd ] && cat $pid/cmdline
done 2>/dev/null
for file in $(grep -ls /step_extern/ [0-9]*/cgroup); do
    if grep -qsvx -e slurmstepd -e sleep ${file%/*}/comm; then echo adopted; fi
done"""


class Unknown(Exception):
    """The host answers, but cannot say."""


def on(node: NodeRecord) -> list[str]:
    """Like 12.batch. Only root can see other users' processes."""
    answer = ssh.run(node, ["sudo", "-n", "sh", "-c", LIST], timeout=30)
    if answer.returncode:
        raise Unknown(" ".join(answer.stderr.split()) or f"exit code {answer.returncode}")
    return parse(answer.stdout)


def is_gone(node: NodeRecord, from_ssh: str) -> bool:
    """A host that is overloaded, or whose sshd has stopped, still accepts or refuses a connection."""
    try:
        socket.create_connection((node.address, _SSH_PORT), timeout=10).close()
    except OSError as failure:
        return not isinstance(failure, ConnectionRefusedError)
    # Another host has the address.
    return "Host key verification failed" in from_ssh


def parse(listing: str) -> list[str]:
    """A job's extern step only sleeps until slurmd ends it, unless a login has joined it."""
    steps = re.findall(r"slurmstepd: \[([^]]*)\]", listing)
    return [step for step in steps if "adopted" in listing or not step.endswith(".extern")]
