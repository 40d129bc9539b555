"""The time and peak memory of `oci-slurm plan` on the largest stack, against the last release."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .figures import Figure, at_least
from .release import RELEASED, extract_release
from .stacks import entries
from .usage import measure

NODES = 4096
USERS = 2000


def public_key(login: str) -> str:
    key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return f"{key.decode()} {login}@example.com"


def write_stack_file(path: Path, nodes: int, users: int) -> None:
    groups = {
        "h100": {"shape": "BM.GPU.H100.8", "count": nodes // 2},
        "a100": {"shape": "BM.GPU4.8", "count": nodes // 4},
        "a10": {"shape": "BM.GPU.A10.4", "count": nodes // 8},
        "cpu": {"shape": "VM.Standard.E5.Flex", "count": nodes // 8},
    }
    people = {
        f"user{index}": {
            "uid": 2000 + index,
            "sshKeys": [public_key(f"user{index}")],
            "containers": ["pytorch"],
        }
        for index in range(users)
    }
    path.write_text(yaml.safe_dump({"config": entries(nodes, nodeGroups=groups, users=people)}))


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        release, stack_file = Path(folder, "release"), Path(folder, "Pulumi.large.yaml")
        extract_release(release)
        versions = [{"PYTHONPATH": str(release)}, {}]
        # A small plan comes first, so that neither version is measured while Python compiles it.
        write_stack_file(stack_file, 8, 1)
        for environment in versions:
            measure("plan", str(stack_file), **environment, PYTHONDONTWRITEBYTECODE="")
        write_stack_file(stack_file, NODES, USERS)
        for options in ([], ["--json"]):
            before, now = (
                measure("plan", str(stack_file), *options, **environment) for environment in versions
            )
            command = " ".join(["plan", *options])
            yield Figure(f"{command} of {NODES} nodes and {USERS} users", f"{now}. At {RELEASED}: {before}")
            yield at_least(f"{command}, times faster", before.seconds / now.seconds, 3, "x")
            yield at_least(f"{command}, times less memory", before.megabytes / now.megabytes, 3, "x")
