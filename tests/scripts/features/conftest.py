"""A deploy in memory: the program's real payloads, through the real stages, lifecycles and gate."""

import functools
import io
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from in_memory import gpus

from oci_slurm import GpuCluster
from oci_slurm.scripts import bundle, slurm
from oci_slurm.scripts.commands import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.encoding import versioned
from oci_slurm.scripts.engine import detach, job, job_steps, relay, run, ssh, timeline
from oci_slurm.scripts.features.healing import reporting
from oci_slurm.scripts.features.monitoring import install
from oci_slurm.scripts.features.monitoring import stages as monitoring_stages
from oci_slurm.scripts.features.people import accounting
from oci_slurm.scripts.features.slurm import leftovers, upgrade
from oci_slurm.scripts.features.slurm import stages as slurm_stages
from oci_slurm.scripts.features.validation import testing
from oci_slurm.scripts.gate.scheduler import Scheduler
from oci_slurm.scripts.notify import settings
from oci_slurm.testing import ClusterMocks, deploy, example_config

from ..gate.fakes import Cluster, Host

FACTS = {
    "automation": "ready",
    "cpus": "128",
    "memory": "2000000",
    "gpus": "8",
    "gpu-cores": "0-63",
    "reboot": "",
    "used": "100",
    "free": "1000",
}
_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICBstX5d0Y0qu+ckYSzD3+MS8UF+CNK3QzJe41CFzyZg"


@functools.cache
def stage_inputs(config, _release):
    mocks = ClusterMocks()
    deploy(lambda: GpuCluster("cluster", example_config(**json.loads(config))), mocks=mocks)
    return {s.name: mocks.made["command:remote:Command", f"cluster-{s.name}"].inputs for s in stages.STAGES}


class Deployed(Cluster):
    """`up` runs the stages whose inputs differ from those of their last good run, as Pulumi does."""

    def __init__(self):
        super().__init__()
        self.steps_left, self.facts, self.port_22 = {}, {}, TimeoutError()
        self.state, self.config, self.ran, self.failing, self.dead = (
            {},
            gpus() | {"drainTimeout": 0},
            [],
            set(),
            set(),
        )

    def update(self, name, state, reason=""):
        super(Cluster, self).update(name, state, reason)

    def make_busy(self, *names):
        for name in names:
            self.hosts[name].states = {"ALLOCATED"}

    def up(self, stop_before=None, **edit):
        self.config, self.ran = self.config | edit, []
        wanted = stage_inputs(json.dumps(self.config), bundle.release())
        # As the counts of attempts have it.
        self.state = {name: inputs for name, inputs in self.state.items() if inputs == wanted[name]}
        for stage in stages.STAGES:
            inputs = wanted[stage.name]
            if stage is stop_before:
                return stage.name
            if stage.name not in self.state:
                self.stage = stage
                if run.run(stage, json.loads(inputs["stdin"])):
                    return stage.name
                self.state[stage.name] = inputs
        return ""

    def ssh(self, node, command, *_, **__):
        if node.name in self.dead:
            raise ssh.Unreachable("no route")
        left = self.steps_left.get(node.name, "") * (command[0] == "sudo" and "slurmstepd" in command[-1])
        if left.startswith("sudo:"):
            return SimpleNamespace(stdout="", stderr=left, returncode=1)
        return SimpleNamespace(stdout=left, stderr="", returncode=0)

    def connect(self, *_, **__):
        if self.port_22:
            raise self.port_22
        return io.BytesIO()

    def operate(self, stage, payload=None):
        self.ran, self.stage = [], stage
        return run.run(stage, json.loads(versioned(payload or stage.payload())))

    def run_job(self, node, work, user=""):
        if node.name in self.dead:
            raise ssh.Unreachable("no route")
        node.facts["scripts"] = bundle.release()
        self.ran += [SimpleNamespace(host=node.name, stage=self.stage, **vars(step)) for step in work.steps]
        for step in work.steps:
            if (node.name, step.name) in self.failing:
                return job.Result(f"step {step.name} failed")
            if step.name == "partitions":
                leftovers._PARTITIONS.write_text(step.files["partitions.conf"])
            if step.name == "slurmd":
                self.hosts.setdefault(node.name, Host({"IDLE", "DRAIN"}, step.variables["UNTESTED"]))
        return job.Result(facts=FACTS | self.facts.get(node.name, {}))

    def install(self, command, **_):
        assert command == ["systemctl", "start", "oci-slurm@install-prometheus"]
        install.install_on_bastion()

    def on_nodes(self):
        return {step.name for step in self.ran if step.host != "bastion"}


@pytest.fixture
def cluster(volume, tmp_path, monkeypatch):
    fake, bastion = Deployed(), SimpleNamespace(name="bastion", facts={})
    (tmp_path / "node_key.pub").write_text(_KEY)
    for owner, name, value in [
        (slurm, "run", fake.command),
        (Scheduler, "run", lambda _, jobs: fake.run(jobs)),
        (job, "run", lambda work, _=None: fake.run_job(bastion, work)),
        (ssh, "run_job", fake.run_job),
        (ssh, "NODE_KEY", tmp_path / "node_key"),
        (ssh, "run", fake.ssh),
        (job_steps, "socket", SimpleNamespace(create_connection=fake.connect)),
        (testing, "_host_checks", lambda nodes: fake.host_checks([node.name for node in nodes])),
        (testing, "VALIDATION_RUNS", volume / "validation"),
        (leftovers, "_PARTITIONS", volume / "partitions.conf"),
        (status, "VALIDATION_RUNS", volume / "validation"),
        (detach, "must_wait", lambda _: False),
        (timeline, "_FOLDER", tmp_path / "timeline"),
        (timeline, "_QUIET_SECONDS", 0),
        (slurm_stages, "_munge_key", lambda: {"munge.key": "key"}),
        (reporting, "PULSE", tmp_path),
        (settings, "FILE", tmp_path / "notify.json"),
        (install, "PASSWORD", tmp_path / "monitoring-password"),
        (install, "LOCAL_STATE", str(tmp_path)),
        (monitoring_stages, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": fake.install})),
    ]:
        monkeypatch.setattr(owner, name, value)
    for owner, names in [
        (ssh, "share_connections stop_sharing wait_until_up publish_host_keys forget"),
        (upgrade, "begin note_progress"),
        (accounting, "converge"),
        (settings, "save"),
        (relay, "deliver"),
        (detach, "require_audience stop_with_audience"),
    ]:
        for name in names.split():
            monkeypatch.setattr(owner, name, lambda *_, **__: None)
    monkeypatch.setattr("oci_slurm.scripts.features.secrets.ngc.install", lambda *_: None)
    monkeypatch.setattr("pwd.getpwnam", lambda _: SimpleNamespace(pw_uid=1000))
    monkeypatch.setattr("oci_slurm.scripts.features.access.stages.Path", lambda *_: Path(tmp_path, "none"))
    assert fake.up() == ""
    assert (len(fake.hosts), fake.drains()) == (4, {})
    fake.teams.clear()
    return fake
