"""Operators' commands on a cluster with jobs. conftest.py has the cluster."""

import pytest
from in_memory import gpus

from oci_slurm.scripts.commands.status import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.engine import detach, lifecycles
from oci_slurm.scripts.engine.common import StageFailed
from oci_slurm.scripts.engine.detach import stop_with_audience


def test_validate_reserves_no_busy_node_but_the_named_ones_and_one_partner(cluster, monkeypatch):
    reserved, answer = [], cluster.command
    monkeypatch.setattr(
        "oci_slurm.scripts.slurm.run",
        lambda *w, **k: (answer(*w, **k), reserved.extend(cluster.reservation or ()))[0],
    )
    cluster.up(validation={"queueWait": 0})
    cluster.make_busy("gpu-2", "gpu-3")
    assert (cluster.operate(stages.VALIDATE), set(reserved)) == (1, {"gpu-0", "gpu-1"})
    reserved.clear()
    cluster.make_busy("gpu-1")
    assert (cluster.operate(stages.VALIDATE, Maintenance(("gpu-0",))), set(reserved)) == (
        1,
        {"gpu-0", "gpu-1"},
    )
    assert (cluster.reservation, cluster.drains()) == (None, {})


def test_a_validate_that_is_stopped_while_it_waits_gives_up_its_reservation(cluster, monkeypatch):
    def require_audience():
        if cluster.reservation:
            raise StageFailed("because the command that asked for it was stopped.")

    cluster.up(validation={"queueWait": "20s"})
    cluster.make_busy("gpu-2")
    monkeypatch.setattr(detach, "require_audience", require_audience)
    monkeypatch.setattr(detach, "stop_with_audience", stop_with_audience)
    with pytest.raises(SystemExit):
        cluster.operate(stages.VALIDATE, Maintenance(("gpu-2",)))
    assert (cluster.reservation, cluster.drains()) == (None, {})


def test_reboot_tests_the_node_and_leaves_an_admins_hold(cluster):
    cluster.update("gpu-0", "DRAIN", "oci-slurm health: xid: 79")
    cluster.update("gpu-1", "DRAIN", "loose cable")
    assert cluster.operate(stages.REBOOT, Maintenance(("gpu-0", "gpu-1"))) == 0
    assert (("gpu-0",) in cluster.teams, cluster.drains()) == (True, {"gpu-1": "loose cable"})
    assert not lifecycles.read().nodes["gpu-1"].has_current_pass


def test_the_node_of_a_killed_replace_returns_with_validate_or_the_next_edit(cluster):
    for finish in (lambda: cluster.operate(stages.VALIDATE, request), lambda: cluster.up(**gpus(5))):
        cluster.operate(stages.REPLACE, request := Maintenance(("gpu-2",)))
        assert (list(cluster.drains()), status().is_half_done) == (["gpu-2"], True)
        assert (bool(finish()), cluster.drains(), status().is_half_done) == (False, {}, False)


def test_a_job_that_is_attached_while_the_bastion_is_patched_holds_its_reboot_up(cluster, monkeypatch):
    def run_job(node, work):
        cluster.queue["BatchFlag: ,JobID: ,UserName: "] = "0 7 ada\n"
        return real(node, work)

    real = cluster.run_job
    monkeypatch.setattr(cluster, "run_job", run_job)
    assert cluster.operate(stages.PATCH_BASTION) == 1
    assert [step.name for step in cluster.ran] == ["patch"]
