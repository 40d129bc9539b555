"""Edits of a cluster with jobs. conftest.py has the cluster."""

import errno

import pytest
from in_memory import gpus

from oci_slurm.cli.status import lines
from oci_slurm.scripts.commands.status import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.lifecycle import Owner
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.engine import lifecycles, ssh, stored
from oci_slurm.scripts.features.slurm import leftovers


def test_a_dropped_groups_partition_and_nodes_stay_closed_while_a_job_names_them(cluster):
    groups = gpus()["nodeGroups"]
    cluster.up(nodeGroups=groups | {"big": {"shape": "BM.GPU4.8", "count": 2}})
    cluster.queue = {"%i %P": "1 big,gpu\n2 big\n", "%i %n": "1 \n2 big-1\n"}
    assert cluster.up(nodeGroups=groups) == ""
    assert "PartitionName=big Nodes=group_big State=DRAIN\n" in leftovers._PARTITIONS.read_text()
    assert [name for name in cluster.hosts if name.startswith("big")] == ["big-1"]
    assert [line.partition(",")[0] for line in status().problems] == [
        "Job 2 waits for big-1",
        "Job 2 waits for big",
    ]
    cluster.queue = {}
    leftovers.delete_removed_nodes()
    cluster.up(slurm={"settings": {"MaxArraySize": 9}})
    assert "big" not in " ".join(cluster.hosts)
    assert "PartitionName=big Nodes=group_big State=DRAIN Hidden=YES" in leftovers._PARTITIONS.read_text()


@pytest.mark.parametrize(
    ("before", "edit", "stage", "step"),
    [
        ({}, {"storage": {"scratch": False}}, "storage", "scratch-mount"),
        ({"storage": {"fileStorage": "data"}}, {"storage": {}}, "storage", "data-share"),
        ({}, {"slurm": {"confinement": False}}, "controller", "slurmctld"),
        ({}, {"slurm": {"settings": {"slurmctldport": 6900}}}, "controller", "slurmctld"),
    ],
)
def test_an_edit_that_no_job_would_survive_waits_for_all_before_it_changes_anything(
    cluster, before, edit, stage, step
):
    cluster.up(**before)
    cluster.make_busy("gpu-2")
    assert (cluster.up(**edit), cluster.drains()) == (stage, {})
    # Only putting back the last good settings has run it.
    runs = [each for each in cluster.ran if each.name == step]
    assert [each.host for each in runs] == ["bastion"]
    cluster.hosts["gpu-2"].states = {"IDLE"}
    assert (cluster.up(), cluster.drains()) == ("", {})


def test_an_emptied_node_stays_sealed_after_an_admins_resume_and_is_looked_at_again_before_it_goes(cluster):
    cluster.operate(stages.REPLACE, Maintenance(("gpu-3",)))
    cluster.update("gpu-3", "RESUME")
    assert cluster.sealed == ["gpu-3"]
    cluster.operate(stages.NOT_REPLACED, Maintenance(("gpu-3",)))
    assert (cluster.sealed, cluster.drains()) == (None, {})

    cluster.up(**gpus(3), stop_before=stages.FIRST_CONTACT)
    cluster.make_busy("gpu-3")
    assert (cluster.up(), "gpu-3" in cluster.hosts) == ("first-contact", True)


@pytest.mark.parametrize(
    ("states", "steps_left", "is_dead", "leaves"),
    [
        ({"ALLOCATED", "NOT_RESPONDING"}, "", False, False),
        ({"ALLOCATED", "NOT_RESPONDING"}, "", True, False),
        ({"DOWN", "NOT_RESPONDING"}, "slurmstepd: [7.batch]\0\0", False, False),
        ({"DOWN", "NOT_RESPONDING"}, "sudo: unable to execute /bin/sh: Input/output error\n", False, False),
        ({"DOWN", "NOT_RESPONDING"}, "slurmstepd: [7.extern]\0\0adopted\n", False, False),
        ({"DOWN", "NOT_RESPONDING"}, "/usr/sbin/slurmstepd\0infinity\0slurmstepd: [7.extern]\0", False, True),
        ({"DOWN", "NOT_RESPONDING"}, "", True, True),
    ],
)
def test_not_answering_is_not_empty_but_a_dead_node_can_leave(cluster, states, steps_left, is_dead, leaves):
    cluster.hosts["gpu-3"].states, cluster.steps_left = states, {"gpu-3": steps_left}
    cluster.dead = {"gpu-3"} if is_dead else set()
    assert (cluster.up(**gpus(3)), "gpu-3" not in cluster.hosts) == ("" if leaves else "drain", leaves)


@pytest.mark.parametrize("port_22", [ConnectionRefusedError(), None])
def test_a_given_up_node_that_shows_life_but_admits_no_login_leaves_only_by_way_of_the_healer(
    cluster, port_22
):
    cluster.hosts["gpu-3"].states, cluster.dead, cluster.port_22 = {"DOWN"}, {"gpu-3"}, port_22
    assert cluster.up(**gpus(3)) == "drain"
    assert cluster.hosts["gpu-3"].reason == "Not responding"
    assert "oci-slurm replace gpu-3" in " ".join(lines(status()))
    with lifecycles.editing() as current:
        current.hold(["gpu-3"], Owner.HEALING, "retired")
    assert (cluster.up(), "gpu-3" in cluster.hosts) == ("", False)


def test_slurms_word_counts_for_a_node_that_answers_slurm_but_admits_no_login(cluster):
    cluster.dead, cluster.port_22 = {"gpu-3"}, ConnectionRefusedError()
    assert (cluster.up(**gpus(3)), "gpu-3" in cluster.hosts) == ("", False)


@pytest.mark.parametrize(
    ("edit", "step"),
    [
        ({"users": {"ada": {"uid": 2001, "admin": True}}}, "accounts"),
        ({"slurm": {"confinement": False}}, "slurmd"),
        (gpus(localDisk=False), "firewall"),
        ({"software": {"packages": ["none"]}}, "basics"),
    ],
)
def test_after_an_edit_has_failed_on_every_node_the_up_that_reverts_it_brings_them_all_back(
    cluster, edit, step
):
    before, cluster.failing = dict(cluster.config), {(name, step) for name in cluster.hosts}
    assert cluster.up(**edit) != ""
    assert "failed in the stage" in " ".join(status().problems)
    cluster.config, cluster.failing = before, set()
    assert (cluster.up(), len(cluster.hosts), cluster.drains(), status().problems) == ("", 4, {}, [])


def test_an_unexpected_error_takes_a_new_admins_sudo_back_as_any_failure_does(cluster, monkeypatch):
    def run_job(node, work, *user):
        result = cluster.run_job(node, work, *user)
        if any("ada" in step.files.get("admins", "") for step in work.steps):
            raise KeyError("unexpected")
        return result

    monkeypatch.setattr(ssh, "run_job", run_job)
    assert cluster.up(users={"ada": {"uid": 2001, "admin": True}}) == "people-on-nodes"
    admins = {step.host: step.files["admins"] for step in cluster.ran if step.name == "admins"}
    assert {admins[name] for name in cluster.hosts} == {"ubuntu"}


def test_a_node_that_a_reverted_edit_wants_back_returns_only_if_it_is_still_the_same_host(cluster):
    cluster.up(**gpus(2), stop_before=stages.FIRST_CONTACT)
    cluster.dead = {"gpu-3"}
    assert cluster.up(**gpus()) == ""
    assert [reason[:30] for reason in cluster.drains().values()] == ["oci-slurm setup: first-contact"]


def test_a_shrink_on_a_full_volume_says_so_and_drains_nothing(cluster, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(stored, "write_file", full)
        assert (cluster.up(**gpus(3)) != "", cluster.drains()) == (True, {})
    printed = capsys.readouterr().out
    assert "If its file system is full" in printed and "Traceback" not in printed


def test_a_new_node_whose_failure_an_edit_has_mended_is_finished_by_the_bastion(cluster):
    cluster.failing = {("gpu-4", "accounts")}
    assert cluster.up(**gpus(5), validation={"maxBadNodes": 1}) == ""
    cluster.failing = set()
    cluster.up(users={"ada": {"uid": 2001}})
    cluster.operate(stages.CATCH_UP)
    assert (len(cluster.hosts), cluster.drains()) == (5, {})


def test_an_edit_of_the_gates_limits_does_not_wait_for_a_busy_partner(cluster):
    cluster.make_busy("gpu-3")
    cluster.up(**gpus(nccl={"NCCL_ALGO": "Tree"}))
    cluster.make_busy("gpu-0", "gpu-1", "gpu-2")
    cluster.hosts["gpu-3"].states = {"IDLE", "DRAIN"}
    assert cluster.up(validation={"timeLimit": "77s"}) == ""
