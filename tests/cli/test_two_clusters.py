"""The commands in a stack whose program makes two clusters, each with a gpu-0."""

import pytest
from typer.testing import CliRunner

from oci_slurm import GpuCluster
from oci_slurm.cli import deployed, maintain
from oci_slurm.cli.main import app
from oci_slurm.offline import in_order
from oci_slurm.testing import ClusterMocks, deploy, example_config


@pytest.fixture(scope="module")
def state():
    def program():
        for name in ("east", "west"):
            GpuCluster(name, example_config(clusterName=name))

    mocks, resources = ClusterMocks(), []
    for each in in_order(deploy(program, mocks=mocks).resources):
        made = mocks.made[each.type, each.name]
        outputs = {"stdout": "key", "connection": {"host": each.name.partition("-")[0], "user": "ubuntu"}}
        resources.append(vars(each) | {"id": made.id, "inputs": made.inputs, "outputs": outputs})
    return resources


@pytest.fixture
def run(state, monkeypatch):
    calls = []
    for module in (deployed, maintain):
        monkeypatch.setattr(module, "stack_resources", lambda _: state)
    monkeypatch.setattr(maintain, "export_state", lambda _: b"")
    monkeypatch.setattr(maintain, "_are_gone", lambda *_: True)
    monkeypatch.setattr(maintain, "tell_bastion_of_nodes", lambda *_: None)
    monkeypatch.setattr(maintain, "run_stage", lambda bastion, *_: calls.append(bastion.address))
    monkeypatch.setattr(
        maintain, "_pulumi", lambda words, *_: calls.extend(w.rpartition("::")[2] for w in words if "::" in w)
    )

    def invoke(*words):
        result = CliRunner().invoke(app, words)
        return str(result.exception) if result.exception else calls

    return invoke


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "ssh",
        "validate",
        "report",
        "usage",
        "dashboard",
        "support-bundle",
        "patch",
        "reboot gpu-0",
        "replace gpu-0",
        "replace bastion",
        "terminate gpu-0",
    ],
)
def test_each_command_asks_which_cluster_is_meant(run, command):
    assert "Say which one with --cluster: east, west" in run(*command.split())


def test_replace_empties_the_node_that_it_replaces(run):
    assert run("replace", "gpu-0", "--cluster", "west") == ["west", "west-gpu-0"]


def test_the_bastion_is_replaced_by_name_and_is_asked_nothing(run):
    assert run("replace", "bastion", "--cluster", "west") == ["west-bastion"]


def test_terminating_all_misses_no_node(run):
    assert sorted(run("terminate", "--all")) == ["east-gpu-0", "east-gpu-1", "west-gpu-0", "west-gpu-1"]


def test_an_unknown_cluster_is_refused_with_those_there_are(run):
    assert "no cluster north. It has: east, west" in run("status", "--cluster", "north")
