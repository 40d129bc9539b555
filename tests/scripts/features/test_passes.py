"""A pass is evidence about one host in one state, for the cluster's whole life."""

import pytest
from in_memory import gpus

from oci_slurm.scripts.commands import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.lifecycle import RETEST, UNTESTED
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.engine import lifecycles
from oci_slurm.scripts.engine.records import Records
from oci_slurm.scripts.features.lifecycle import common_faults

NODES = [f"gpu-{index}" for index in range(4)]


def alone(cluster):
    return sorted(team[0] for team in cluster.teams if len(team) == 1)


def test_floors_that_the_nodes_miss_fail_the_up_and_reverting_them_brings_the_nodes_back(cluster):
    assert cluster.up(**gpus(minBusbw={"twoNodes": 300})) == "nccl-validation"
    assert list(cluster.drains()) == NODES
    assert (cluster.up(**gpus()), cluster.drains()) == ("", {})


def test_a_new_test_image_is_tried_on_the_idle_nodes_and_the_busy_one_waits(cluster, capsys):
    cluster.hosts["gpu-3"].states = {"ALLOCATED"}
    assert cluster.up(validation={"image": "nvcr.io/nvidia/pytorch:25.10-py3"}) == ""
    assert (alone(cluster), cluster.drains()) == (NODES[:3], {"gpu-3": UNTESTED})
    assert "gpu-3 will take no new job until" in capsys.readouterr().out


def test_turning_validation_on_again_tests_every_node(cluster):
    assert cluster.up(validation={"enabled": False}) == ""
    cluster.hosts["gpu-2"].fault = "slow-link"
    assert cluster.up(validation={"enabled": True}) == "nccl-validation"
    assert (alone(cluster), list(cluster.drains())) == (NODES, ["gpu-2"])


def test_a_mended_node_is_tested_before_its_next_job(cluster):
    cluster.update("gpu-1", "DRAIN", RETEST)
    lifecycles.reconcile()
    assert cluster.drains() == {"gpu-1": UNTESTED}
    assert (cluster.operate(stages.CATCH_UP), alone(cluster), cluster.drains()) == (0, ["gpu-1"], {})


@pytest.mark.parametrize("why", ["busy", "bad"])
def test_validate_fails_unless_every_node_passed(cluster, why):
    cluster.up(validation={"maxBadNodes": 1})
    assert cluster.operate(stages.VALIDATE) == 0
    cluster.hosts["gpu-2"].fault = "slow-link"
    cluster.hosts["gpu-2"].states = {"ALLOCATED" if why == "busy" else "IDLE"}
    assert cluster.operate(stages.VALIDATE) == 1


def test_both_of_a_failed_pair_of_proven_nodes_are_held(cluster):
    cluster.up(**gpus(2))
    cluster.hosts["gpu-1"].fault = "slow-link"
    assert cluster.operate(stages.VALIDATE, Maintenance(("gpu-0",))) == 1
    assert [reason[:31] for reason in cluster.drains().values()] == ["oci-slurm nccl: The pair failed"] * 2


def test_a_fault_of_the_test_itself_closes_no_proven_node_but_needs_a_person(cluster, capsys):
    for host in cluster.hosts.values():
        host.fault = "no-container"
    assert (cluster.operate(stages.VALIDATE), cluster.drains()) == (1, {})
    assert "Still in service, for an earlier pass" in capsys.readouterr().out
    assert "blamed no one node" in status.status().problems[0]


def test_one_dead_nic_passes_as_a_pair_and_fails_as_a_ring(cluster):
    cluster.hosts["gpu-2"].fault = "dead-nic"
    assert cluster.operate(stages.VALIDATE) == 1
    assert list(cluster.drains()) == ["gpu-2"]
    assert "As a ring: Bus bandwidth is 163.00 GB/s" in cluster.drains()["gpu-2"]


@pytest.mark.parametrize(("check", "is_excused"), [("rdma-auth", True), ("xid", False)])
def test_a_network_fault_of_the_whole_group_closes_no_node(cluster, check, is_excused):
    for count, name in enumerate(NODES):
        assert len(cluster.drains()) == count
        cluster.update(name, "DRAIN", f"oci-slurm health: {check}: the details")
        common_faults.excuse(Records.load())
    common_faults.excuse(Records.load())
    assert (not cluster.drains(), bool(status.status().problems)) == (is_excused, is_excused)

    # One node's check passes again, so what the others still have is their own.
    cluster.hosts["gpu-0"].extra = ""
    common_faults.excuse(Records.load())
    assert {host.extra for host in cluster.hosts.values()} == {""}


def test_a_failed_kill_during_a_fault_of_the_whole_group_closes_only_its_own_node(cluster):
    for name in NODES:
        cluster.update(name, "DRAIN", "oci-slurm health: rdma-auth: the details")
    common_faults.excuse(Records.load())
    cluster.update("gpu-0", "DRAIN", "Kill task failed")
    common_faults.excuse(Records.load())
    assert cluster.drains() == {"gpu-0": "oci-slurm health: Kill task failed"}
    assert all(host.extra for host in cluster.hosts.values())


def test_validate_opens_a_node_after_a_failed_kill_only_once_the_process_has_ended(cluster):
    cluster.hosts["gpu-1"].fault = cluster.hosts["gpu-2"].fault = "stuck-process"
    cluster.update("gpu-1", "DRAIN", "Kill task failed")
    for _ in range(2):
        assert (cluster.operate(stages.VALIDATE), list(cluster.drains())) == (1, ["gpu-1"])
        assert "Kill task failed: python (pid 42)" in cluster.drains()["gpu-1"]
    cluster.hosts["gpu-1"].fault = ""
    assert (cluster.operate(stages.VALIDATE), cluster.drains()) == (0, {})
