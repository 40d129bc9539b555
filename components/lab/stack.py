"""The lab's Pulumi stack: the user's program and stack file, with a home and a backend of its own."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from ..config import load_config
from ..config.load import NAMESPACE
from ..config.model import ClusterConfig
from ..config.problems import SECRET_KEYS
from ..config.stackfile import StackFile
from . import hosts, mailbox, metadata
from .place import SERVICES, SOURCE, Lab, LabError, run
from .slurm import supply as slurm
from .software import supply

STACK = "lab"
SYSTEM = "debian-13"


def project(lab: Lab) -> Path:
    return lab.root / "project"


def environment(lab: Lab) -> dict[str, str]:
    """Nothing of the user's own Pulumi or OCI set-up comes along."""
    outside = ("PULUMI_", "OCI_", "TF_VAR_", "SSH_AUTH_SOCK")
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(outside) and "proxy" not in key.lower()
    }
    return (
        kept
        | lab.environment
        # Never the user's agent, but one that has gone, which a stack with a private key must get by with.
        | ({"SSH_AUTH_SOCK": str(lab.root / "gone/agent")} if lab.key.exists() else {})
        | {
            "OCI_SLURM_LAB_PYTHON": sys.executable,
            "PATH": os.pathsep.join(
                [str(lab.root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "PULUMI_BACKEND_URL": (lab.root / "state").as_uri(),
            # The state holds only the lab's throwaway key, in a folder that only root can read.
            "PULUMI_CONFIG_PASSPHRASE": "lab",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_HOME": str(lab.root / "home"),
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }
    )


def lab_entries(file: StackFile, public_key: str | None = None) -> dict[str, Any]:
    """The stack file with the few settings that differ in the lab. A real site could set each of them."""
    own = load_config(file.filled())
    entries = file.filled()
    entries.pop(f"{NAMESPACE}:sshPrivateKey", None)
    keys = list(own.ssh_public_key) if file.entries.get(f"{NAMESPACE}:sshPublicKey") else []
    overrides: dict[str, Any] = {
        "image": entries[f"{NAMESPACE}:image"] | {"os": SYSTEM},
        "metadataUrl": f"http://{SERVICES}:{metadata.PORT}",
        "mirror": f"http://{SERVICES}/releases",
        "slurm": own.slurm.model_dump(by_alias=True, exclude_unset=True) | {"confinement": False},
        "software": supply.for_the_lab(own),
        "sshPublicKey": [public_key, *keys] if public_key else list(own.ssh_public_key),
    }
    for name, group in own.node_groups.items():
        if group.image and group.image.os:
            entries[f"{NAMESPACE}:nodeGroups"][name]["image"].pop("os")
    if own.mail.relay:
        relay = {"relay": f"smtp://{SERVICES}:{mailbox.RELAY_PORT}", "login": None}
        overrides["mail"] = own.mail.model_dump(mode="json", by_alias=True) | relay
    receiver = f"http://{SERVICES}:{mailbox.WEBHOOK_PORT}"
    for key, url in (("alertWebhook", own.alert_webhook), ("heartbeatUrl", own.heartbeat_url)):
        if f"{NAMESPACE}:{key}" in entries:
            overrides[key] = receiver + (urlsplit(url.get_secret_value()).path if url else "")
    if own.monitoring.remote_write:
        overrides["monitoring"] = entries[f"{NAMESPACE}:monitoring"] | {"remoteWrite": f"{receiver}/write"}
    return entries | {f"{NAMESPACE}:{key}": value for key, value in overrides.items()}


def find_program(stack_file: Path) -> Path:
    for folder in (stack_file.resolve().parent, Path.cwd(), SOURCE.parents[1]):
        if (folder / "__main__.py").exists() and (folder / "Pulumi.yaml").exists():
            return folder / "__main__.py"
    raise LabError(
        f"there is no Pulumi program beside {stack_file} or here. Run this in your project's folder."
    )


def configure(lab: Lab, file: StackFile, program: Path, pulumi: Path) -> ClusterConfig:
    """Write the lab's project and stack file. The stack is made the first time."""
    folder = project(lab)
    stack_file = folder / f"Pulumi.{STACK}.yaml"
    for needed in (folder, lab.root / "state", lab.root / "bin"):
        needed.mkdir(exist_ok=True)
    shutil.copyfile(SOURCE / "pulumi.sh", lab.root / "bin/pulumi")
    (lab.root / "bin/pulumi").chmod(0o755)
    for link, target in ((lab.root / "bin/real-pulumi", pulumi), (folder / "__main__.py", program)):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump({"name": NAMESPACE, "runtime": runtime}))
    if not lab.key.exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", lab.key)
    if not stack_file.exists():
        _pulumi(lab, "stack", "select", "--create", STACK)

    entries = lab_entries(file, lab.key.with_suffix(".pub").read_text().strip())
    entries[f"{NAMESPACE}:sshPrivateKey"] = lab.key.read_text()
    slurm_section = entries[f"{NAMESPACE}:slurm"]
    slurm_section["version"] = slurm.supply(lab, slurm_section.get("version"))
    config = load_config(entries)
    supply.supply(lab, config)
    hosts.offer_shapes(lab, (group.hardware for group in config.node_groups.values()))
    if planes := os.environ.get("OCI_SLURM_LAB_PLANES"):
        if not planes.isdecimal():
            raise LabError(f"OCI_SLURM_LAB_PLANES is {planes}, and must be a number, such as 4.")
        hosts.wire_planes(lab, int(planes))
    secrets = {name: entries.pop(f"{NAMESPACE}:{name}", None) for name in SECRET_KEYS}
    document = yaml.safe_load(stack_file.read_text())
    stack_file.write_text(
        yaml.safe_dump(document | {"config": {k: v for k, v in entries.items() if v is not None}})
    )
    for name, value in secrets.items():
        if value:
            _pulumi(lab, "config", "set", "--secret", name, stdin=value)
    return config


def _pulumi(lab: Lab, *arguments: str, stdin: str = "") -> None:
    run(lab.root / "bin/pulumi", *arguments, stdin=stdin, env=environment(lab))
