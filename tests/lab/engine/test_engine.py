"""The program on the real Pulumi engine and the lab's cloud. No host boots, so an `up` takes seconds."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from oci_slurm.config import load_config
from oci_slurm.config.stackfile import read_stack_file
from oci_slurm.lab import stack, tenancy
from oci_slurm.lab.cloud import ENDED, Cloud, host_name
from oci_slurm.lab.place import Lab
from oci_slurm.lab.providers import install
from oci_slurm.pulumi_cli import find_pulumi

pytestmark = pytest.mark.lab

ROOT = Path(__file__).parents[3]
URL = "https://objectstorage.example.com/p/marker-token/n/space/b/images/o/gpu.oci"


class Stack:
    def __init__(self, folder):
        self.lab = Lab(folder, folder / "cache")
        self.entries = read_stack_file(ROOT / "tests/config/Pulumi.minimal.yaml").entries
        for name in ("disks", "faults", "state"):
            (folder / name).mkdir()
        install.install(folder / "home", None)
        for plugin in folder.glob("home/plugins/*/pulumi-resource-*"):
            command = [sys.executable, str(Path(__file__).with_name("plugin.py")), plugin.name.split("-")[-1]]
            plugin.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (folder / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "oci-slurm", "runtime": runtime}))
        (folder / "__main__.py").symlink_to(ROOT / "__main__.py")
        self.pulumi("stack", "init", "dev")

    def pulumi(self, *arguments, fails=False):
        done = subprocess.run(
            [find_pulumi(), *arguments],
            cwd=self.lab.root,
            env=stack.environment(self.lab),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout

    def edit(self, **keys):
        self.entries |= {f"oci-slurm:{key}": value for key, value in keys.items()}
        tenancy.furnish(self.lab, load_config(self.entries))
        file = self.lab.root / "Pulumi.dev.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": self.entries}))

    def up(self, fails=False):
        return self.pulumi("up", "--yes", "--skip-preview", fails=fails)

    def of_kind(self, kind):
        return Cloud(self.lab).of_kind(kind)

    def instances(self):
        return {host_name(instance): instance for instance in self.of_kind("Instance")}


def gpus(count):
    return {"gpu": {"shape": "BM.GPU4.8", "count": count}}


def test_a_stack_through_a_shortage_a_full_limit_and_a_new_image(tmp_path):
    own = Stack(tmp_path)
    fault = own.lab.faults / "gpu-2"
    own.edit(image={"url": URL, "os": "ubuntu-24.04"}, nodeGroups=gpus(3), storage={"fileStorage": "home"})

    fault.write_text("no-capacity\n")
    diagnostics = own.up(fails=True).partition("Diagnostics:")[2]
    assert "500-InternalError, Out of host capacity" in diagnostics
    half = own.instances()
    assert "dev-bastion" in half and "gpu-2" not in half

    fault.unlink()
    own.edit(availabilityDomain="ad-1")
    assert "capacity" not in own.up()
    whole = own.instances()
    assert whole.keys() == {"dev-bastion", "gpu-0", "gpu-1", "gpu-2"}
    assert {name: whole[name] for name in half} == half

    fault.write_text("limit-reached\n")
    own.edit(nodeGroups=gpus(4), storage={"fileStorage": "home", "size": 512})
    refusal = own.pulumi("preview", fails=True)
    assert "adds 8 GPUs of BM.GPU4.8" in refusal
    assert "storage.size = 512GB is less than the 1024GB" in refusal
    assert "Traceback" not in refusal

    (volume,) = own.of_kind("Volume")
    newer = {"url": URL + "2", "os": "ubuntu-24.04"}
    own.edit(image=newer, nodeGroups=gpus(2), storage={"fileStorage": "home", "size": "2TB"})
    assert "Out of host capacity" not in own.up()
    after = own.instances()
    assert after.keys() == whole.keys() - {"gpu-2"}
    assert after["dev-bastion"] == whole["dev-bastion"]
    assert after["gpu-0"]["id"] == whole["gpu-0"]["id"]
    assert after["gpu-0"]["bootVolumeId"] != whole["gpu-0"]["bootVolumeId"]
    in_use = {instance["sourceDetails"]["sourceId"] for instance in after.values()}
    assert {image["id"] for image in own.of_kind("Image")} == in_use
    assert own.of_kind("Volume") == [volume | {"sizeInGbs": "2048"}]
    assert "marker-token" not in own.pulumi("stack", "export")

    told = own.pulumi("destroy", "--yes", "--skip-preview")
    left = {key: each for key, each in Cloud(own.lab).resources.items() if each["kind"] != ENDED}
    assert sorted(resource["kind"] for resource in left.values()) == ["FileSystem", "Volume"]
    assert all(resource_id in told for resource_id in left)
