"""What a second `pulumi up` would touch."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pulumi
import pytest

from oci_slurm.bootstrap.attempts import Counter
from oci_slurm.config.effects import Effect, effect_of
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.encoding import decode
from oci_slurm.scripts.contract.payloads import Validation

NODE_STAGES = {stage.name for stage in (*stages.NODE_SET_UP, stages.VALIDATION)}
ROOT = Path(__file__).parents[2]


def pass_conditions(deployment):
    gate = decode(Validation, deployment.payload("nccl-validation"))
    return gate.standard("gpu"), gate.groups["gpu"].nccl_conf


def test_users_keys_and_slurm_options_touch_no_cloud_resource(deploy, deployed, settings, other_key):
    edited = deploy(
        users={"ada": {"uid": 2001, "sshKeys": other_key}},
        sshPublicKey=[other_key, *settings["sshPublicKey"]],
        slurm={"settings": {"MaxArraySize": 5000}},
    )
    changed = edited.changed_from(deployed)
    assert {edited.resources[f"cluster-{name}"].type for name in changed} == {"command:remote:Command"}
    assert changed >= {"access", "first-contact", "people", "people-on-nodes", "controller", "slurm"}
    assert not changed & {"drain", "bastion-host-key"}
    assert edited.inputs["cluster-gpu-0"]["metadata"] != deployed.inputs["cluster-gpu-0"]["metadata"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("slurm.confinement", False),
        ("slurm.version", "25.11.8"),
        ("nodeGroups.gpu.localDisk", False),
        ("nodeGroups.gpu.shape", "BM.GPU.H200.8"),
        ("nodeGroups.gpu.hardware.nvmeDisks", 3),
        ("accounts.vision.gpuHours", 10),
        ("storage.vpusPerGb", 10),
        ("smtpPassword", "marker"),
        ("nodeGroups.gpu.nccl", {"NCCL_IB_TIMEOUT": 21}),
        ("nodeGroups.gpu.minBusbw.oneNode", 220),
        ("nodeGroups.gpu.minBusbw.ring", 170),
        ("nodeGroups.gpu.hardware.nvswitch", False),
        ("nodeGroups.gpu.hardware.rdmaPortGbps", 200),
        ("nodeGroups.gpu.hardware.gpuMemoryGb", 24),
        ("nodeGroups.gpu.hardware.cudaArch", 90),
        ("validation.image", "nvcr.io/nvidia/pytorch:25.03-py3"),
        ("validation.binary", "/usr/bin/all_reduce_perf"),
        ("validation.mpi", "pmix"),
        ("validation.mpiHome", "/opt/mpi"),
        ("validation.timeLimit", 77),
    ],
)
def test_the_key_table_says_which_edits_drain_retest_or_reach_the_cloud(deploy, deployed, key, value):
    section, *path = key.split(".")
    for part in reversed(path):
        value = {part: value}
    if section == "nodeGroups":
        value["gpu"] = {"shape": "BM.GPU4.8", "count": 2} | value["gpu"]
    edited, effect = deploy(**{section: value}), effect_of(key)
    changed = edited.changed_from(deployed) | {
        name.removeprefix("cluster-") for name in edited.inputs.keys() - deployed.inputs.keys()
    }
    assert changed
    assert ("drain" in changed) == effect.value.startswith("Drains")
    if "drain" not in changed:
        assert (pass_conditions(edited) != pass_conditions(deployed)) == (effect is Effect.RETEST)
    if effect in (Effect.HOSTS, Effect.SLURM, Effect.RETEST):
        assert {edited.resources[f"cluster-{name}"].type for name in changed} == {"command:remote:Command"}


def test_a_node_costs_one_resource_and_leaves_the_others_alone(deploy, deployed):
    groups = {
        "gpu": {"shape": "BM.GPU4.8", "count": 4, "exclude": [1]},
        # Sorts first, and has a name that one of the program's own components has too.
        "bastion": {"shape": "BM.GPU.H100.8", "count": 1},
    }
    edited = deploy(nodeGroups=groups)
    added = edited.resources.keys() - deployed.resources.keys()
    assert added == {"cluster-gpu-2", "cluster-gpu-3", "cluster-bastion-0", "cluster-rdma-bastion"}
    assert deployed.resources.keys() - edited.resources.keys() == {"cluster-gpu-1"}
    assert len({r.urn for r in edited.plan.resources}) == len(edited.plan.resources)
    # `builds` compiles for the new kind of GPU, `software` tells qsub of it, and two stages have its price.
    on_the_bastion = {"accounting", "builds", "drain", "monitoring", "software"}
    assert edited.changed_from(deployed) == {*on_the_bastion, *NODE_STAGES}
    assert edited.payload("drain")["nodes"]["gpu-0"] == deployed.payload("drain")["nodes"]["gpu-0"]


def test_a_users_new_key_reruns_two_stages(deploy, settings, other_key):
    before, after = (
        deploy(users={"ada": {"uid": 2001, "sshKeys": key}}) for key in (settings["sshPublicKey"], other_key)
    )
    assert after.changed_from(before) == {"people", "people-on-nodes"}


@pytest.mark.parametrize(
    ("edit", "stage"),
    [
        ({"bootTimeout": "1h"}, "policy"),
        ({"drainTimeout": "1h"}, "policy"),
        ({"validation": {"slowNodeWait": "77s"}}, "policy"),
        ({"validation": {"timeLimit": "77s", "queueWait": "77s"}}, "nccl-validation"),
        ({"qos": {"medium": {"maxTime": "1h"}}}, "accounting"),
    ],
)
def test_a_changed_time_limit_reruns_one_stage(deploy, deployed, edit, stage):
    assert deploy(**edit).changed_from(deployed) == {stage}


def test_a_change_to_one_features_files_reruns_its_stages_and_those_that_carry_the_scripts(
    deploy, deployed, edit_script
):
    edit_script("features/storage/files/nfs-server.conf")
    assert deploy().changed_from(deployed) == {"access", "first-contact", "data-volume", "storage"}


def test_each_stage_runs_again_when_an_edit_that_it_failed_on_is_reverted(deploy, deployed, cloud_type):
    """Pulumi still has the stage's input from before the edit, so only the count can differ."""
    edited, name = deploy(users={"ada": {"uid": 2001}}), "cluster-people-on-nodes-attempts"
    assert edited.inputs[name] != deployed.inputs[name]
    counted = Counter().update("", Counter().create({}).outs, {}).outs
    first, reverted = (
        deploy(cloud_type({f"cluster-{stage.name}-attempts": count for stage in stages.STAGES}))
        for count in (Counter().create({}).outs, counted)
    )
    assert reverted.changed_from(first) == {stage.name for stage in stages.STAGES}


def test_a_new_boot_volume_reruns_the_node_stages_alone(deploy, deployed, cloud_type):
    edited = deploy(cloud_type({"cluster-gpu-1": {"bootVolumeId": "another-volume"}}))
    assert edited.changed_from(deployed) == NODE_STAGES


def test_a_new_bastion_reruns_every_stage_and_touches_no_node(deploy, deployed, cloud_type):
    new = {
        "cluster-bastion": {"id": "another-bastion"},
        "cluster-bastion-host-key": {"stdout": "ssh-ed25519 AAAAanotherHostKey"},
    }
    edited = deploy(cloud_type(new, private_ips=["another-private-ip"]))
    stages = {stage.name.removeprefix("cluster-") for stage in edited.of_type("remote:Command")}
    assert edited.changed_from(deployed) == stages | {"bastion-address", "storage-attachment"}


def test_fixed_settings_are_refused_before_any_cloud_resource(deploy, deployed, cloud_type):
    memory = "cluster-fixed-settings"
    assert deployed.resources[memory].options["ignoreChanges"] == ["stdin"]
    cloud = cloud_type({memory: deployed.inputs[memory]})
    edits = {"oci:region": "us-phoenix-1", "availabilityDomain": "Uocm:PHX-AD-1", "clusterName": "other"}
    with pytest.raises(pulumi.RunError, match="cannot change") as caught:
        deploy(cloud, **edits, network={"vcnCidr": "172.17.0.0/21"})
    assert list(cloud.inputs) == ["cluster-fleet", memory]
    for key in (*edits, "vcnCidr", "publicCidr", "privateCidr"):
        assert f"{key} = " in str(caught.value)


def test_bad_config_registers_nothing(deploy, cloud_type):
    cloud = cloud_type()
    with pytest.raises(pulumi.RunError, match=r"(?s)2 problems.*adminCidrs.*Did you mean storage\?"):
        deploy(cloud, adminCidrs="everyone", storrage={})
    assert cloud.inputs == {}


def test_payloads_hold_no_local_path(deployed):
    sent = json.dumps(deployed.inputs)
    assert [path for path in (ROOT, sys.prefix) if f"{path}/" in sent] == []
    assert not [name for name in deployed.payload("access")["bundle"] if name.endswith(".pyc")]


def test_payloads_are_the_same_in_every_process(tmp_path, capsys):
    script = str(Path(__file__).with_name("print_payloads.py"))
    # The order of a set changes with the seed.
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    other = subprocess.check_output([sys.executable, script], env=environment, cwd=tmp_path, text=True)
    runpy.run_path(script)
    assert "vision" in other
    assert capsys.readouterr().out == other
