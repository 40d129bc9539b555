"""OCI's failures, where what the real Pulumi engine makes of them matters."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lab.cluster.conftest import kill_up
from lab.engine.test_engine import URL, Stack, gpus

from oci_slurm.lab import hosts, stack
from oci_slurm.lab.cloud import changing, host_name
from oci_slurm.pulumi_cli import find_pulumi

pytestmark = pytest.mark.lab

LISTING = {"listingId": "ocid1.appcataloglisting.oc1..a", "version": "1", "acceptTerms": True}
MARKETPLACE = {"marketplace": LISTING, "os": "oracle-linux-8"}
OWN_PROVIDER = """
import pulumi, pulumi_oci
from oci_slurm import GpuCluster, stack_config

provider = pulumi_oci.Provider("mine", region="us-ashburn-1", private_key="marker-api-key")
GpuCluster("cluster", stack_config(), pulumi.ResourceOptions(providers=[provider]))
"""


class Failing(Stack):
    def fault(self, name, kind):
        (self.lab.faults / name).write_text(f"{kind}\n")

    def state(self):
        resources = json.loads(self.pulumi("stack", "export"))["deployment"].get("resources", [])
        return {each["urn"].rpartition("::cluster-")[2]: each for each in resources if each.get("custom")}

    def payload(self, stage):
        return json.loads(self.state()[stage]["inputs"]["stdin"])

    def destroy(self, fails=False):
        return self.pulumi("destroy", "--yes", "--skip-preview", fails=fails)

    def terminate(self, *arguments, fails=False):
        return self.command("terminate", "--yes", *arguments, fails=fails)

    def command(self, *arguments, fails=False):
        done = subprocess.run(
            [Path(sys.executable).with_name("oci-slurm"), *arguments],
            cwd=self.lab.root,
            env=stack.environment(self.lab),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == fails, done.stdout + done.stderr
        return done.stderr

    def kill_up_at(self, sign, *arguments):
        """The cloud finishes what it was asked for, and Pulumi never hears of it."""
        with subprocess.Popen(
            [find_pulumi(), "up", "--yes", "--skip-preview", *arguments],
            cwd=self.lab.root,
            env=stack.environment(self.lab),
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as started:
            assert any(sign in line for line in started.stdout)
            time.sleep(1)
            kill_up(self.lab, started, after_seconds=3)

    def forget(self, kind, name=None):
        """As by somebody else, in the console."""
        with changing(self.lab) as cloud:
            for resource in cloud.of_kind(kind):
                if name is None or host_name(resource) == name:
                    del cloud.resources[resource["id"]]

    def assert_the_hosts_are_told_the_truth(self):
        told, running = (
            {host["name"]: host for host in self.payload("first-contact")["nodes"]},
            self.instances(),
        )
        assert told.keys() == running.keys() - {"dev-bastion"}
        for name, node in told.items():
            assert node["address"] == running[name]["privateIp"]
            assert node["identity"].startswith(f"{running[name]['id']}/{running[name]['bootVolumeId']}/")


@pytest.fixture
def own(tmp_path):
    made = Failing(tmp_path)
    made.edit()
    return made


def test_a_launch_that_died_is_made_again_a_failed_update_is_not_and_a_refused_delete_fails_the_destroy(own):
    own.fault("gpu-0", "no-address")
    own.fault("gpu-1", "launch-dies")
    assert "is TERMINATED" in own.up(fails=True)
    dead = own.state()["gpu-1"]
    assert dead["initErrors"] and "privateIp" not in dead["outputs"]

    own.fault("gpu-1", "none")
    own.up()
    own.assert_the_hosts_are_told_the_truth()
    ids = {name: instance["id"] for name, instance in own.instances().items()}
    assert ids.keys() == {"dev-bastion", "gpu-0", "gpu-1"}

    own.fault("gpu-1", "update-fails")
    own.edit(tags={"team": "vision"})
    assert "being modified" in own.up(fails=True)
    own.fault("gpu-1", "no-delete")
    own.up()
    assert {name: instance["id"] for name, instance in own.instances().items()} == ids
    assert own.instances()["gpu-1"]["freeformTags"]["team"] == "vision"

    # Without the right to delete, nothing else stands in the way either.
    own.fault("cloud", "read-only")
    told = own.destroy(fails=True)
    assert all(f"dev-{name.removeprefix('dev-')}: {host}" in told for name, host in ids.items())
    assert "Traceback" not in told
    assert "network-vcn" in own.state()


@pytest.mark.long
def test_hosts_that_a_killed_up_was_launching_are_recovered_and_not_launched_again(own):
    own.up()
    hosts.delay_launches(own.lab, 3)
    own.edit(nodeGroups=gpus(4))
    own.kill_up_at("cluster-gpu-2 creating")
    launched = own.instances()
    assert {"gpu-2", "gpu-3"} <= launched.keys() - own.state().keys()

    assert "pulumi cancel" in own.command("recover", fails=2)
    own.pulumi("cancel", "--yes")
    for count in (4, 2):
        own.edit(nodeGroups=gpus(count))
        assert "outside Pulumi's state: dev-gpu-2" in own.up(fails=True)
    assert own.instances() == launched
    own.fault("cloud", "no-access")
    assert "Nothing was changed" in own.command("recover", fails=2)
    own.fault("cloud", "none")
    own.command("recover")
    own.edit(nodeGroups=gpus(3))
    assert "pending operations" not in own.up()
    assert own.instances() == {name: each for name, each in launched.items() if name != "gpu-3"}
    own.assert_the_hosts_are_told_the_truth()

    own.kill_up_at("cluster-gpu-1 creating", "--replace", own.state()["gpu-1"]["urn"])
    replacement = own.instances()["gpu-1"]["id"]
    assert replacement != launched["gpu-1"]["id"] == own.state()["gpu-1"]["id"]
    own.pulumi("cancel", "--yes")
    assert replacement in own.up(fails=True)
    own.command("recover")
    own.up()
    assert own.instances()["gpu-1"]["id"] == replacement
    own.assert_the_hosts_are_told_the_truth()
    own.destroy()


@pytest.mark.long
def test_a_destroy_needs_an_answer_and_ends_once_the_instances_are_gone(own):
    program = own.lab.root / "__main__.py"
    program.unlink()
    program.write_text(OWN_PROVIDER)
    own.up()
    assert "marker-api-key" not in json.dumps(own.state()["teardown"])
    shown = json.loads(own.pulumi("stack", "export", "--show-secrets"))["deployment"]["resources"]
    (settings,) = [each["outputs"]["settings"] for each in shown if each["urn"].endswith("-teardown")]
    assert "marker-api-key" in json.loads(settings["plaintext"])["privateKey"]

    own.fault("cloud", "no-access")
    assert "may still run, and bill" in own.destroy(fails=True)
    own.fault("cloud", "none")
    assert "still run, and bill:" in own.destroy(fails=True)
    assert "not in Pulumi's state" in own.terminate("--all", fails=True)
    for kind in ("Instance", "PublicIp", "VolumeAttachment"):
        own.forget(kind)
    own.destroy()
    assert own.of_kind("Vcn") == []


@pytest.mark.long
def test_terminate_keeps_in_the_state_what_is_not_known_to_be_gone(own):
    own.up()
    before = own.instances()
    own.fault("gpu-1", "no-delete")
    assert before["gpu-1"]["id"] in own.terminate("gpu-1", fails=True)
    own.fault("gpu-1", "none")
    own.fault("cloud", "no-access")
    assert "could not be read" in own.terminate("--all", fails=True)
    own.fault("cloud", "none")
    assert (own.instances(), own.state()["gpu-1"]["id"]) == (before, before["gpu-1"]["id"])
    own.terminate("gpu-1")
    assert own.instances().keys() == {"dev-bastion", "gpu-0"}
    own.terminate("--all")
    own.up()
    own.assert_the_hosts_are_told_the_truth()


@pytest.mark.long
def test_a_node_that_a_shrink_could_not_delete_is_named_until_it_is_gone(own):
    own.up()
    stray = own.instances()["gpu-1"]["id"]
    own.fault("gpu-1", "no-delete")
    own.edit(nodeGroups=gpus(1))
    assert "billing" not in own.up()
    assert f"running and billing: dev-gpu-1 ({stray})" in own.up()
    assert f"dev-gpu-1: {stray}" in own.destroy(fails=True)
    own.forget("Instance")
    own.destroy()


@pytest.mark.long
def test_a_first_bastion_that_died_is_made_again_from_the_corrected_image(own):
    own.fault("dev-bastion", "launch-dies")
    own.up(fails=True)
    own.fault("dev-bastion", "none")
    own.edit(image={"id": "ocid1.image.oc1..second", "os": "ubuntu-24.04"})
    own.up()
    own.edit(image={"id": "ocid1.image.oc1..third", "os": "ubuntu-24.04"})
    own.up()
    assert own.instances()["dev-bastion"]["sourceDetails"]["sourceId"] == "ocid1.image.oc1..second"


@pytest.mark.long
def test_a_failed_import_and_a_dead_bastion_are_made_again(own):
    own.edit(image={"url": URL, "os": "ubuntu-24.04"})
    own.fault("cloud", "import-fails")
    own.up(fails=True)
    own.fault("cloud", "none")
    own.fault("dev-bastion", "launch-dies")
    renewed = URL.replace("marker-token", "marker-renewed")
    own.edit(image={"url": renewed, "os": "ubuntu-24.04"})
    assert "dev-bastion is TERMINATED" in own.up(fails=True)
    assert [image["imageSourceDetails"]["sourceUri"] for image in own.of_kind("Image")] == [renewed] * 2
    own.fault("dev-bastion", "none")
    own.up()
    own.pulumi("preview", "--expect-no-changes")

    # A good image stays through a failed update.
    images = {image["id"] for image in own.of_kind("Image")}
    own.edit(tags={"team": "vision"})
    with changing(own.lab) as cloud:
        hidden = {image: cloud.resources.pop(image) for image in images}
    own.up(fails=True)
    assert any(each.get("initErrors") for each in own.state().values() if each["id"] in images)
    with changing(own.lab) as cloud:
        cloud.resources |= hidden
    own.up()
    assert {image["id"] for image in own.of_kind("Image")} == images

    # A second image fails while the first is in use.
    own.edit(image={"url": URL + "2", "os": "ubuntu-24.04"})
    own.fault("cloud", "import-fails")
    own.up(fails=True)
    own.fault("cloud", "none")
    own.fault("gpu-0", "no-address")
    own.up()
    assert own.instances()["gpu-0"]["sourceDetails"]["sourceId"] not in images
    assert own.state()["gpu-0"]["outputs"]["bootVolumeId"] != own.instances()["gpu-0"]["bootVolumeId"]
    own.assert_the_hosts_are_told_the_truth()


@pytest.mark.long
def test_an_imported_image_with_other_launch_options_drains_no_node(own):
    own.edit(image={"url": URL, "os": "ubuntu-24.04"})
    own.up()
    before = (own.instances(), own.payload("drain"))
    own.edit(image={"url": f"{URL}-paravirtualized", "os": "ubuntu-24.04"})
    told = own.up(fails=True)
    assert (own.instances(), own.payload("drain")) == before
    assert "image.url has other launch options than gpu-0, gpu-1" in told and "Traceback" not in told
    own.edit(image={"url": URL, "os": "ubuntu-24.04"})
    own.up()
    assert (own.instances(), len(own.of_kind("Image"))) == (before[0], 2)


@pytest.mark.long
def test_a_subscription_outlives_its_stack_and_comes_back_if_somebody_deletes_it(own):
    own.edit(image=MARKETPLACE)
    own.up()
    own.pulumi("preview", "--expect-no-changes")
    before = own.instances()
    for count in (3, 4):
        own.forget("AppCatalogSubscription")
        own.edit(nodeGroups=gpus(count))
        assert "replace" not in own.pulumi("preview")
        own.up()
    assert {name: own.instances()[name] for name in before} == before
    own.up()
    assert len(own.instances()) == 5
    own.destroy()
    assert len(own.of_kind("AppCatalogSubscription")) == 1


@pytest.mark.long
def test_wrong_ocids_freeze_nothing(own):
    for edit, key in (
        ({"storage": {"adopt": {"volumeId": "ocid1.volume.oc1..missing"}}}, "storage.adopt.volumeId"),
        ({"storage": {"backup": "ocid1.volumebackuppolicy.oc1..missing"}}, "storage.backup"),
    ):
        own.edit(**edit)
        told = own.up(fails=True)
        assert f"oci-slurm:{key} = ocid1." in told and "Traceback" not in told
        assert "fixed-settings" not in own.state()
    own.edit(storage={"backup": "ocid1.volumebackuppolicy.oc1..elsewhere"})
    own.up()
    own.pulumi("preview", "--expect-no-changes")

    own.fault("cloud", "no-access")
    assert "oci-slurm:compartmentId = " in own.up(fails=True)


@pytest.mark.long
def test_wait_sees_the_lock_of_a_first_deploy(own):
    own.command("wait")
    hosts.delay_launches(own.lab, 3)
    own.kill_up_at("cluster-bastion creating")
    locks = own.lab.root / "state/.pulumi/locks"
    assert list(locks.rglob("*.json"))
    own.command("wait")
    assert not list(locks.rglob("*.json"))
