"""Edits and commands on a cluster with jobs. conftest.py has the cluster."""

import errno
import re
import time

import pytest
from in_memory import gpus

from oci_slurm.cli.status import lines, with_unfinished_change
from oci_slurm.cli.timeline import last_deploy
from oci_slurm.scripts.commands.status import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.lifecycle import Owner
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.contract.results import StageTime
from oci_slurm.scripts.engine import detach, lifecycles, ssh, stored, timeline
from oci_slurm.scripts.engine.common import StageFailed
from oci_slurm.scripts.engine.detach import stop_with_audience
from oci_slurm.scripts.engine.records import Records
from oci_slurm.scripts.features.slurm import leftovers
from oci_slurm.scripts.features.storage import scratch

RUNNING = "%A"


def busy(cluster, *names):
    for name in names:
        cluster.hosts[name].states = {"ALLOCATED"}


@pytest.fixture
def on_a_node(cluster):
    """gpu-0 serves /nfs/scratch, and gpu-3 runs job 7."""
    assert cluster.up(storage={"scratchOn": "node"}) == ""
    assert Records.load().scratch_node == "gpu-0"
    busy(cluster, "gpu-3")
    cluster.queue[RUNNING], cluster.told = "7\n", []
    return cluster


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


def test_by_default_no_node_has_scratch_so_replacing_one_holds_no_other(cluster):
    busy(cluster, "gpu-1", "gpu-2", "gpu-3")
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
    busy(cluster, "gpu-2")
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
    busy(cluster, "gpu-3")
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


def test_validate_reserves_no_busy_node_but_the_named_ones_and_one_partner(cluster, monkeypatch):
    reserved, answer = [], cluster.command
    monkeypatch.setattr(
        "oci_slurm.scripts.slurm.run",
        lambda *w, **k: (answer(*w, **k), reserved.extend(cluster.reservation or ()))[0],
    )
    cluster.up(validation={"queueWait": 0})
    busy(cluster, "gpu-2", "gpu-3")
    assert (cluster.operate(stages.VALIDATE), set(reserved)) == (1, {"gpu-0", "gpu-1"})
    reserved.clear()
    busy(cluster, "gpu-1")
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
    busy(cluster, "gpu-2")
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


def test_status_gives_each_hold_and_dates_the_last_test_and_drops_a_failure_that_is_over(cluster):
    assert [(node.needs_person, node.holds, node.has_current_pass) for node in status().nodes.values()] == [
        (False, [], True)
    ] * 4
    cluster.hosts["gpu-2"].fault = "wrong-values"
    cluster.operate(stages.VALIDATE)
    cluster.update("gpu-2", "DRAIN", "loose cable")
    report = status()
    assert [(hold.owner, "gpu-2" in hold.cure) for hold in report.nodes["gpu-2"].holds] == [
        ("admin", True),
        ("nccl", True),
    ]
    assert [name for name, node in report.nodes.items() if node.needs_person] == ["gpu-2"]
    assert report.summary[0].startswith("The last test began at 20") and "gpu-2" in report.summary[1]
    cluster.up(**gpus(exclude=[2]))
    assert "gpu-2" not in " ".join(status().summary)


def test_status_drops_a_failure_once_its_edit_is_reverted(cluster):
    for host in cluster.hosts.values():
        host.fault = "sockets"
    assert cluster.up(**gpus(nccl={"NCCL_IB_DISABLE": "1"})) == "nccl-validation"
    assert "Likely cause" in " ".join(status().summary)
    assert (cluster.up(**gpus()), cluster.drains()) == ("", {})
    summary = " ".join(status().summary)
    assert "no longer keeps any node" in summary and "Likely cause" not in summary


def test_report_counts_the_gpus_of_a_node_that_a_failed_edit_keeps_drained(cluster, monkeypatch):
    def record(*outcome):
        # On the bastion each stage is a process of its own.
        real(*outcome)
        monkeypatch.setattr(timeline, "_current", StageTime(began=time.time()))

    real, earlier = timeline.record, len(timeline.entries())
    monkeypatch.setattr(timeline, "_current", StageTime(began=time.time()))
    monkeypatch.setattr(timeline, "record", record)
    cluster.failing = {("gpu-1", "accounts")}
    assert (cluster.up(users={"ada": {"uid": 2001}}), list(cluster.drains())) == (
        "people-on-nodes",
        ["gpu-1"],
    )
    assert re.search("8 GPUs waited.*waiting still", last_deploy(timeline.entries()[earlier:], {}).headline)
    cluster.failing = set()
    cluster.up(users={})
    assert re.search(r"8 GPUs waited.*last stage\.", last_deploy(timeline.entries()[earlier:], {}).headline)
    cluster.up(users={"ada": {"uid": 2001}})
    assert "No GPU waited" in last_deploy(timeline.entries()[earlier:], {}).headline


def test_a_new_node_whose_failure_an_edit_has_mended_is_finished_by_the_bastion(cluster):
    cluster.failing = {("gpu-4", "accounts")}
    assert cluster.up(**gpus(5), validation={"maxBadNodes": 1}) == ""
    cluster.failing = set()
    cluster.up(users={"ada": {"uid": 2001}})
    cluster.operate(stages.CATCH_UP)
    assert (len(cluster.hosts), cluster.drains()) == (5, {})


def test_an_edit_of_the_gates_limits_does_not_wait_for_a_busy_partner(cluster):
    busy(cluster, "gpu-3")
    cluster.up(**gpus(nccl={"NCCL_ALGO": "Tree"}))
    busy(cluster, "gpu-0", "gpu-1", "gpu-2")
    cluster.hosts["gpu-3"].states = {"IDLE", "DRAIN"}
    assert cluster.up(validation={"timeLimit": "77s"}) == ""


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


@pytest.mark.parametrize("edit", [gpus(6), gpus(3), {"slurm": {"settings": {"SlurmctldPort": 6900}}}])
def test_status_knows_of_an_up_that_stopped_between_two_stages(cluster, edit):
    cluster.up(**edit, stop_before=stages.FIRST_CONTACT)
    report, stage, launch = status(), "command:remote:Command", "oci:Core/instance:Instance"
    assert report.is_half_done
    assert "has stopped" in with_unfinished_change(report, set()).problems[-1]
    assert "was killed" in with_unfinished_change(report, {stage}).problems[-1]
    assert with_unfinished_change(report, {launch}).problems == report.problems
    assert (cluster.up(), status().is_half_done) == ("", False)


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
