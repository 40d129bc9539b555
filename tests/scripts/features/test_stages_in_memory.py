"""Which stages and steps an edit runs, and what the lifecycle makes of it. conftest.py has the cluster."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from in_memory import gpus

from oci_slurm.scripts import bundle
from oci_slurm.scripts.contract import lifecycle, stages
from oci_slurm.scripts.contract.payloads import Maintenance
from oci_slurm.scripts.engine import lifecycles, steps
from oci_slurm.scripts.features.validation import commands

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICBstX5d0Y0qu+ckYSzD3+MS8UF+CNK3QzJe41CFzyZg"


def test_each_step_belongs_to_its_stages_feature_and_gets_all_that_it_declares(cluster):
    first, cluster.state = cluster.ran, {}
    software = {
        "docker": True,
        "spack": {"specs": ["zlib"]},
        "conda": {"environments": {"a": {"dependencies": ["x"]}}},
    }
    assert cluster.up(software=software, **gpus(5)) == ""
    assert [step.name for step in cluster.ran if step.feature != step.stage.feature] == []
    by_commands = {"dump-accounting", "restore-accounting", "prune", "patch", "reboot", "wait-for-slurmd"}
    by_commands |= {
        "reset-gpus",
        "boot-id",
        "scratch-space",
        "scratch-copy",
        "scratch-release",
        "scratch-delete",
    }
    by_commands |= {"host-keys", "login-hosts", "slurm-client", "stop-munge"}  # See test_login_nodes.py.
    by_commands |= {"placeholder-gpus"}  # See tests/lab/autopilot.
    by_commands |= {"collector", "dcgm-exporter", "stop-monitoring"}  # See test_monitoring.py.
    every_step = {Path(name).stem for name in bundle.files() if "/steps/" in name}
    assert {step.name for step in first} == every_step - by_commands
    for step in cluster.ran:
        assert len(step.variables) + len(step.files) >= len(steps.declaration(step.name)[1]), step.name


def test_a_users_new_key_runs_one_step_on_the_nodes(cluster):
    cluster.up(users={"ada": {"uid": 2001}})
    cluster.up(users={"ada": {"uid": 2001, "sshKeys": [KEY]}})
    assert cluster.on_nodes() == {"accounts"}


def test_a_new_time_limit_runs_no_step_on_the_nodes_not_even_when_their_stages_next_run(cluster):
    cluster.up(bootTimeout="1h")
    assert cluster.on_nodes() == set()
    cluster.state = {}
    cluster.up()
    assert cluster.on_nodes() == set()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("features/software/steps/modules.sh", {"modules"}),
        ("features/software/files/motd", {"shared-software", "basics", "modules", "commands", "docker"}),
        (
            "features/slurm/lib/pyxis.sh",
            {"munge", "install-slurmd", "slurmd", "node-logins", "job-queue", "pyxis"},
        ),
        ("health/gpu.py", set()),
    ],
)
def test_a_change_to_a_features_files_runs_only_its_steps_and_reaches_every_node(
    cluster, edit_script, script, expected
):
    edit_script(script)
    assert (cluster.up(), cluster.on_nodes(), cluster.drains(), cluster.teams) == ("", expected, {}, [])
    assert all(node.has_scripts for node in commands.require_whole_deploy().nodes.values())


def test_an_image_is_closed_to_others_unless_some_container_offers_it_to_everyone(cluster):
    containers = {
        "a": {"image": "nvcr.io/own/secret:1", "users": ["ada"]},
        "b": {"image": "nvcr.io/own/secret:1", "users": ["ubuntu"]},
        "c": {"image": "nvcr.io/own/common:1", "users": ["ada"]},
        "d": {"image": "nvcr.io/own/common:1"},
        "e": {"image": "nvcr.io/nvidia/pytorch:25.02-py3", "users": ["ada"]},
    }
    users = {"ada": {"uid": 2001}, "bo": {"uid": 2002, "containers": ["a"]}, "cy": {"uid": 2003}}
    assert cluster.up(containers=containers, users=users) == ""
    (images,) = (step.files["images"] for step in cluster.ran if step.name == "import-images")
    assert [line.split()[2:] for line in sorted(images.splitlines())] == [[], [], ["ada", "bo", "ubuntu"]]


def test_an_admins_drain_outlasts_every_command_and_a_new_image(cluster):
    cluster.update("gpu-1", "DRAIN", "loose cable")
    cluster.hosts["gpu-1"].states.add("ALLOCATED")
    assert cluster.up(**gpus(exclude=[1]), drainTimeout=0) == "drain"
    cluster.hosts["gpu-1"].states.remove("ALLOCATED")
    assert cluster.up(**gpus(), image={"os": "ubuntu-24.04", "id": "ocid1.image.oc1..newer"}) == ""
    assert cluster.operate(stages.PATCH, Maintenance(batch=3)) == 0
    cluster.operate(stages.VALIDATE)
    assert cluster.drains() == {"gpu-1": "loose cable"}


def test_a_node_that_an_admin_resumes_is_drained_again_while_another_owner_holds_it(cluster):
    cluster.hosts["gpu-2"].fault = "slow-link"
    assert cluster.operate(stages.VALIDATE) == 1
    held = cluster.drains()
    cluster.update("gpu-2", "RESUME")
    lifecycles.reconcile()
    assert cluster.drains() == held != {}


def test_a_node_that_gets_well_stays_out_until_it_has_the_edit_that_it_missed(cluster):
    cluster.update("gpu-3", "DRAIN", "oci-slurm health: xid: 79")
    cluster.dead = {"gpu-3"}
    assert cluster.up(users={"ada": {"uid": 2001}}) == ""
    cluster.dead = set()
    lifecycles.reconcile()
    assert cluster.drains()["gpu-3"].startswith("oci-slurm setup: people-on-nodes: unreachable")
    cluster.operate(stages.CATCH_UP)
    assert {step.host for step in cluster.ran if step.name == "accounts"} == {"gpu-3"}
    assert cluster.drains() == {"gpu-3": "oci-slurm health: xid: 79"}
    cluster.update("gpu-3", "DRAIN", lifecycle.RECOVERED)
    lifecycles.reconcile()
    assert cluster.drains() == {}


def test_new_nccl_settings_are_tested_on_idle_nodes_now_and_on_busy_ones_before_their_next_job(
    cluster, capsys
):
    for name in ("gpu-0", "gpu-1"):
        cluster.hosts[name].states = {"ALLOCATED"}
    assert cluster.up(**gpus(nccl={"NCCL_ALGO": "Tree"})) == ""
    assert "gpu-0, gpu-1 will take no new job" in capsys.readouterr().out
    assert cluster.drains() == dict.fromkeys(("gpu-0", "gpu-1"), lifecycle.UNTESTED)
    cluster.hosts["gpu-0"].states = {"IDLE", "DRAIN"}
    cluster.operate(stages.CATCH_UP)
    assert list(cluster.drains()) == ["gpu-1"]


def test_the_bastion_tests_a_node_as_soon_as_it_can_and_pauses_only_after_a_try_that_failed(
    cluster, monkeypatch, tmp_path
):
    started = []
    monkeypatch.setattr(commands, "_LAST_TRY", tmp_path / "last-try")
    monkeypatch.setattr(commands, "subprocess", SimpleNamespace(run=lambda *_, **__: started.append(1)))

    def tries():
        started.clear()
        commands.reconcile()
        return bool(started)

    for algorithm in ("Tree", "Ring"):
        cluster.hosts["gpu-0"].states = {"ALLOCATED"}
        assert cluster.up(**gpus(nccl={"NCCL_ALGO": algorithm})) == ""
        cluster.hosts["gpu-0"].states = {"IDLE", "DRAIN", "RESERVED"}
        assert not tries()
        cluster.hosts["gpu-0"].states.remove("RESERVED")
        assert [tries(), tries()] == [True, False]
        cluster.operate(stages.CATCH_UP)
        assert (cluster.drains(), tries()) == ({}, False)


def test_nccl_settings_that_fail_fail_the_up_and_reverting_them_brings_the_nodes_back(cluster):
    for host in cluster.hosts.values():
        host.fault = "sockets"
    for _ in range(2):
        assert cluster.up(**gpus(nccl={"NCCL_IB_DISABLE": "1"})) == "nccl-validation"
        assert len(cluster.drains()) == 4
    assert (cluster.up(**gpus()), cluster.drains()) == ("", {})


def test_a_node_that_came_while_validation_was_off_is_tested_when_it_is_turned_on(cluster):
    assert (cluster.up(validation={"enabled": False}, **gpus(5)), cluster.drains()) == ("", {})
    cluster.hosts["gpu-4"].fault = "slow-link"
    assert (cluster.up(validation={}), list(cluster.drains())) == ("nccl-validation", ["gpu-4"])


def test_a_failed_edit_is_undone_so_that_reverting_it_leaves_every_node_in_service(cluster):
    cluster.failing = {("gpu-1", "admins")}
    assert cluster.up(users={"ada": {"uid": 2001, "admin": True}}) == "people-on-nodes"
    assert [step.files["admins"] for step in cluster.ran if step.name == "admins"][-1] == "ubuntu"
    cluster.failing = set()
    cluster.up(users={})
    cluster.operate(stages.CATCH_UP)
    assert cluster.drains() == {}


@pytest.mark.parametrize("victim", ["wait_for", "reboot"])
def test_the_nodes_of_a_patch_that_was_killed_come_back(cluster, monkeypatch, victim):
    def die(*_):
        cluster.left = (cluster.drains(), lifecycles.read())
        raise SystemExit

    module = {"wait_for": "engine.drain", "reboot": "features.updates.commands"}[victim]
    monkeypatch.setattr(f"oci_slurm.scripts.{module}.{victim}", die)
    with pytest.raises(SystemExit):
        cluster.operate(stages.PATCH, Maintenance(("gpu-0", "gpu-1"), batch=2))
    # SIGKILL would have run no clean-up.
    with lifecycles.editing() as current:
        current.nodes = cluster.left[1].nodes
    assert cluster.drains() == cluster.left[0] != {}
    cluster.operate(stages.CATCH_UP)
    assert (cluster.drains(), bool(cluster.teams)) == ({}, victim == "reboot")
