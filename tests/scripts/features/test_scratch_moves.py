"""/nfs/scratch when its node leaves a cluster with jobs. conftest.py has the cluster."""

import pytest
from in_memory import gpus

from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.engine import ssh
from oci_slurm.scripts.engine.records import Records
from oci_slurm.scripts.features.storage import scratch

RUNNING = "%A"


@pytest.fixture
def on_a_node(cluster):
    """gpu-0 serves /nfs/scratch, and gpu-3 runs job 7."""
    assert cluster.up(storage={"scratchOn": "node"}) == ""
    assert Records.load().scratch_node == "gpu-0"
    cluster.make_busy("gpu-3")
    cluster.queue[RUNNING], cluster.told = "7\n", []
    return cluster


def test_by_default_no_node_has_scratch_so_replacing_one_holds_no_other(cluster):
    cluster.make_busy("gpu-1", "gpu-2", "gpu-3")
    assert cluster.operate(stages.REPLACE, Maintenance(("gpu-0",))) == 0
    assert (list(cluster.drains()), cluster.told, Records.load().scratch_node) == (["gpu-0"], [], "")


def test_scratch_is_copied_and_mounted_everywhere_before_the_jobs_go_on_and_its_node_leaves(on_a_node):
    assert on_a_node.up(**gpus(exclude=[0])) == ""
    moving = [step.name for step in on_a_node.ran if step.stage is stages.DRAIN]
    assert moving[-8:] == ["scratch-release", "scratch-copy", *["scratch-mount"] * 5, "scratch-delete"]
    assert (on_a_node.told, on_a_node.drains()) == (["suspend 7", "resume 7"], {})
    assert Records.load().scratch_node == "gpu-1"


def test_no_job_starts_or_goes_on_until_every_node_has_the_new_scratch(on_a_node, monkeypatch):
    def run_job(node, work, *user):
        if on_a_node.stage is stages.DRAIN and work.steps[0].name == "scratch-mount":
            seen.append((len(on_a_node.drains()), *on_a_node.told))
        return on_a_node.run_job(node, work, *user)

    seen = []
    monkeypatch.setattr(ssh, "run_job", run_job)
    assert on_a_node.up(**gpus(exclude=[0])) == ""
    assert seen == [(4, "suspend 7")] * 4


def test_replacing_the_scratch_node_keeps_the_files_and_waits_for_no_job_elsewhere(on_a_node):
    assert on_a_node.operate(stages.REPLACE, Maintenance(("gpu-0",))) == 0
    assert {step.host for step in on_a_node.ran if step.name == "scratch-copy"} == {"gpu-1"}
    assert list(on_a_node.drains()) == ["gpu-0"]


def test_with_no_room_for_scratch_nothing_is_touched_unless_every_node_is_parked(on_a_node, capsys):
    on_a_node.facts = {"gpu-0": {"used": "5000000000"}}
    assert on_a_node.up(**gpus(exclude=[0])) == "drain"
    assert "holds 5.0 GB on gpu-0" in capsys.readouterr().out
    assert ({step.name for step in on_a_node.ran}, on_a_node.drains()) == ({"scratch-space"}, {})
    on_a_node.hosts["gpu-3"].states = {"IDLE"}
    assert on_a_node.up(**gpus(0)) == ""
    assert "/nfs/scratch is lost with gpu-0" in capsys.readouterr().out


def test_scratch_stays_while_a_file_is_open_there_and_no_job_is_suspended(on_a_node):
    on_a_node.facts = {"gpu-3": {"users": "python (pid 9, uid 2001)"}}
    assert on_a_node.up(**gpus(exclude=[0])) == "drain"
    assert (on_a_node.told, on_a_node.drains(), Records.load().scratch_node) == ([], {}, "gpu-0")


def test_the_files_of_a_silent_scratch_node_are_given_up_only_once_slurm_has_it_down(on_a_node):
    on_a_node.dead = {"gpu-0"}
    assert on_a_node.up(**gpus(exclude=[0])) == "drain"
    on_a_node.update("gpu-0", "DOWN", "Not responding")
    assert (on_a_node.up(), Records.load().scratch_node) == ("", "gpu-1")


def test_jobs_that_a_killed_move_left_suspended_are_resumed_by_the_bastion(on_a_node):
    scratch._pause(Records.load())
    assert len(on_a_node.drains()) == 4
    on_a_node.operate(stages.CATCH_UP)
    assert (on_a_node.told, on_a_node.drains()) == (["suspend 7", "resume 7"], {})
    assert on_a_node.on_nodes() == {"scratch-mount"}


def test_scratch_never_moves_to_a_node_that_another_command_is_taking_away(on_a_node):
    assert on_a_node.operate(stages.REPLACE, Maintenance(("gpu-0",))) == 0
    on_a_node.up(**gpus(exclude=[1]), stop_before=stages.FIRST_CONTACT)
    assert Records.load().scratch_node == "gpu-2"


def test_scratch_never_moves_to_a_node_that_a_failed_up_has_left_leaving(on_a_node):
    on_a_node.up(**gpus(5, exclude=[1]), stop_before=stages.FIRST_CONTACT)
    assert on_a_node.operate(stages.REPLACE, Maintenance(("gpu-0",))) == 0
    assert Records.load().scratch_node == "gpu-2"


def test_turning_scratch_off_as_its_node_leaves_keeps_the_files_until_every_job_has_ended(on_a_node):
    before, edit = dict(on_a_node.config), gpus(exclude=[0]) | {"storage": {"scratch": False}}
    assert on_a_node.up(**edit) == "drain"
    assert (on_a_node.on_nodes(), on_a_node.drains()) == (set(), {})
    assert (on_a_node.up(**before), Records.load().scratch_node) == ("", "gpu-0")
    on_a_node.hosts["gpu-3"].states = {"IDLE"}
    on_a_node.up(**edit, stop_before=stages.STORAGE)
    assert on_a_node.drains().keys() >= {"gpu-1", "gpu-2", "gpu-3"}
    assert (on_a_node.up(), on_a_node.drains()) == ("", {})


def test_new_confinement_with_no_room_for_scratch_is_refused_before_the_controller_changes(on_a_node):
    on_a_node.hosts["gpu-3"].states, on_a_node.facts = {"IDLE"}, {"gpu-0": {"used": "5000000000"}}
    assert on_a_node.up(slurm={"confinement": False}) == "controller"
    assert on_a_node.drains() == {}
