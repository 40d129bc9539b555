"""Everything that the first release stored opens whole. tests/release_1 has the samples."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from in_memory import Host
from typer.testing import CliRunner

from oci_slurm import GpuCluster
from oci_slurm.cli import deployed
from oci_slurm.cli.deployed import nodes_in
from oci_slurm.cli.main import app
from oci_slurm.config import load_config
from oci_slurm.config.stackfile import read_stack_file
from oci_slurm.review.access import logins
from oci_slurm.review.change import Change, Resource, State
from oci_slurm.review.hosts import hosts
from oci_slurm.scripts import gate, slurm
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.encoding import decode, versioned
from oci_slurm.scripts.contract.lifecycle import UNTESTED, Owner
from oci_slurm.scripts.contract.output import read_result
from oci_slurm.scripts.engine import kept, lifecycles, stored
from oci_slurm.scripts.engine.common import StageFailed
from oci_slurm.scripts.engine.records import Records
from oci_slurm.scripts.features.people import accounting
from oci_slurm.scripts.gate.report import render
from oci_slurm.scripts.migrations import payloads_v1
from oci_slurm.testing import ClusterMocks, deploy

SAMPLES = Path(__file__).parents[1] / "release_1"
RESOURCES = json.loads((SAMPLES / "state.json").read_text())["deployment"]["resources"]
KEPT = [stage for stage in stages.STAGES[stages.STAGES.index(stages.DATA_VOLUME) :] if not stage.secret]
KEPT = [stage for stage in KEPT if stage not in (stages.MONITORING, stages.LOGIN_NODES, stages.HEALING)]


def sample(name):
    return json.loads((SAMPLES / name).read_text())


@pytest.fixture
def bastion(volume, controller):
    shutil.copy(SAMPLES / "records.json", volume)
    shutil.copytree(SAMPLES / "payloads", payloads_v1.FOLDER)
    (volume / "validation/1").mkdir(parents=True)
    shutil.copy(SAMPLES / "verdict.json", volume / "validation/1")
    controller.hosts = {name: Host({"IDLE"}) for name in sample("records.json")["nodes"]}
    return controller


@pytest.fixture(scope="module")
def today():
    """Today's program on that stack file, in a cloud that answers as that state says."""
    config = load_config(
        read_stack_file(SAMPLES / "Pulumi.lab.yaml").filled() | {"oci-slurm:preflight": False}
    )
    cloud = [each for each in RESOURCES if each["type"].startswith("oci:")]
    mocks = ClusterMocks(
        config, {r["urn"].rpartition("::")[2]: r["outputs"] | {"id": r["id"]} for r in cloud}
    )
    return deploy(lambda: GpuCluster("cluster", config), stack="lab", mocks=mocks), mocks


def test_the_stack_file_and_the_state_lose_no_resource_and_change_no_instance_or_volume(today):
    planned = {resource.urn: resource for resource in today[0].resources}
    old = [each for each in RESOURCES if not each["type"].startswith("pulumi:")]
    assert [each["urn"] for each in old if each["urn"] not in planned] == []
    for each in (
        r for r in old if r["type"].endswith((":Instance", ":Volume", ":VolumeAttachment", ":ComputeCluster"))
    ):
        # Pulumi ignores an instance's metadata. An input that is new must ask for what the cloud has already.
        for key, value in (each["inputs"] | planned[each["urn"]].inputs).items():
            assert key == "metadata" or value == each["inputs"].get(key, each["outputs"].get(key)), key
        assert each["inputs"].keys() <= planned[each["urn"]].inputs.keys()


def test_the_commands_and_review_read_the_state():
    assert list(nodes_in(RESOURCES)) == ["gpu-0", "gpu-1", "gpu-2"]
    state = State({r["urn"]: Resource(r["urn"], r["type"], r.get("inputs", {})) for r in RESOURCES})
    assert [(name, login.admin, len(login.keys)) for name, login in logins(state, "cluster").items()] == [
        ("debian", True, 1),
        ("alice", False, 1),
        ("carol", True, 1),
        ("dana", False, 1),
    ]
    assert state.payload("cluster", stages.CONTROLLER).slurm.release == "24.11"
    assert len(state.payload("cluster", stages.DRAIN).nodes) == len(state.nodes) == 3
    (validation,) = (r for r in RESOURCES if r["urn"].endswith("Command::cluster-nccl-validation"))
    assert read_result(stages.VALIDATION.result, validation["outputs"]["stdout"]).bandwidth["gpu"].nodes == 3


@pytest.mark.parametrize(
    "line",
    [
        *("validate gpu-0", "reboot gpu-0", "replace gpu-0", "patch gpu-0", "patch --bastion"),
        *("status", "usage", "report", "dashboard"),
    ],
)
def test_no_command_asks_that_releases_scripts_what_they_would_misread(line, monkeypatch):
    monkeypatch.setattr(deployed, "stack_resources", lambda _: RESOURCES)
    with pytest.raises(deployed.NotDeployed, match=r"another release.*runbook.md#upgrading"):
        CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_review_does_not_say_that_the_upgrade_tests_nodes_again(today):
    before = State({r["urn"]: Resource(r["urn"], r["type"], r.get("inputs", {})) for r in RESOURCES})
    after = State({r.urn: Resource(r.urn, r.type, r.inputs) for r in today[0].resources})
    old, new = (state.payload("cluster", stages.VALIDATION) for state in (before, after))
    assert old.standard("gpu") != new.standard("gpu")
    assert hosts(Change("lab", before, after)).retested == []


@pytest.mark.parametrize("stage", KEPT, ids=lambda stage: stage.name)
def test_each_kept_payload_opens_and_says_what_todays_program_would(bastion, today, stage):
    old = kept.payload_of(stage)
    assert decode(stage.payload, json.loads(versioned(old))) == old
    made = today[1].made["command:remote:Command", f"cluster-{stage.name}"]
    new = decode(stage.payload, json.loads(made.inputs["stdin"]))
    # These follow from the release, and not from the stack file.
    moved = {"scripts", "files", "nccl_tests", "nccl_tests_build", "mounts", "scratch", "readers"}
    if stage is stages.FIRST_CONTACT:
        new = replace(new, nodes=[replace(node, launched=0) for node in new.nodes])
    if stage is stages.CONTAINERS:
        # That release told the nodes only each image's file.
        preloads = tuple(replace(each, image="") for each in new.groups["gpu"].preloads)
        new = replace(new, groups={"gpu": replace(new.groups["gpu"], preloads=preloads)})
    if stage is stages.ACCOUNTING:
        # Today's has more settings, and one more QOS.
        for entity, settings in old.entities.items():
            assert {**settings, "QOS": ""}.items() <= {**new.entities[entity], "QOS": ""}.items()
        moved.add("entities")
    if stage is stages.VALIDATION:
        old = replace(old, groups={"gpu": replace(old.groups["gpu"], floors=new.groups["gpu"].floors)})
    assert replace(old, **{name: value for name, value in vars(new).items() if name in moved}) == new


def test_the_records_open_whole_and_are_stored_as_the_next_version(bastion, volume):
    old, records = sample("records.json"), Records.load()
    for name, node in old["nodes"].items():
        assert {key: getattr(records.nodes[name], key) for key in node} == node | {"done": {}}
    assert (records.scratch_node, records.bandwidth["gpu"].busbw_g_bps) == ("gpu-0", 186)
    records.save()
    assert (Records.load(), json.loads((volume / "records.json").read_text())["version"]) == (records, 2)


def test_a_file_of_a_later_release_is_refused_and_left_alone(bastion, volume):
    (volume / "records.json").write_text('{"version": 3}')
    with pytest.raises(StageFailed, match="newer oci-slurm"):
        Records.load()


@pytest.mark.parametrize(
    ("reason", "owner"),
    [
        ("loose cable", Owner.ADMIN),
        ("oci-slurm health: xid: 79", Owner.HEALTH),
        ("oci-slurm nccl: Failed alone.", Owner.GATE),
        ("oci-slurm leaving: waiting for its jobs to end", Owner.REMOVAL),
        ("oci-slurm replace: waiting for its jobs to end", Owner.REPLACE),
        ("oci-slurm patch: step 23-patch failed", Owner.GATE),
    ],
)
def test_each_drain_becomes_a_hold_and_tested_nodes_stay_in_service(bastion, reason, owner):
    bastion.update("gpu-1", "DRAIN", reason)
    nodes = lifecycles.reconcile().nodes
    assert [(node.has_current_pass, list(node.holds)) for node in nodes.values()] == [
        (True, []),
        (owner is not Owner.GATE, [owner]),
        (True, []),
    ]
    assert list(bastion.drains()) == ["gpu-1"]
    assert reason.removeprefix("oci-slurm ") in bastion.drains()["gpu-1"]


def test_a_drain_for_a_failed_kill_stays_an_admins_since_it_may_hide_theirs(bastion):
    bastion.update("gpu-1", "DRAIN", "Kill task failed")
    lifecycles.reconcile()
    assert Owner.ADMIN in lifecycles.reconcile().nodes["gpu-1"].holds
    assert bastion.drains() == {"gpu-1": "Drained before the upgrade: Kill task failed"}


def test_a_node_that_is_in_no_passing_verdict_is_tested_first_and_one_that_failed_set_up_is_held(
    bastion, volume
):
    verdict, records = sample("verdict.json"), sample("records.json")
    verdict["nodes"]["gpu-0"]["status"] = "untested"
    records["nodes"]["gpu-1"]["failed"] = {"pyxis": "unreachable"}
    (volume / "validation/1/verdict.json").write_text(json.dumps(verdict))
    (volume / "records.json").write_text(json.dumps(records))
    lifecycles.reconcile()
    assert bastion.drains() == {"gpu-0": UNTESTED, "gpu-1": "oci-slurm setup: pyxis: unreachable"}


def test_a_migration_that_dies_before_its_file_is_in_place_is_done_again(bastion, monkeypatch):
    bastion.update("gpu-1", "DRAIN", "oci-slurm nccl: slow")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: exit(137))
        lifecycles.reconcile()
    assert not (stored.FOLDER / "lifecycles.json").exists()
    assert list(lifecycles.reconcile().nodes["gpu-1"].holds) == [Owner.GATE]


def test_the_accounting_record_opens_and_nothing_is_written_again(bastion, volume, monkeypatch):
    entities, said = kept.payload_of(stages.ACCOUNTING).entities, []
    monkeypatch.setattr(accounting, "_RECORD", Path(shutil.copy(SAMPLES / "accounting.json", volume)))
    monkeypatch.setattr(accounting, "_present", lambda: set(entities))
    monkeypatch.setattr(slurm, "run", lambda *words, **_: said.append(words[4:]) or "")
    accounting.converge(entities)
    assert said == []
    accounting.converge({name: settings for name, settings in entities.items() if name != "qos long"})
    assert said == [("delete", "qos", "where", "Name=long")]


def test_the_verdict_opens():
    assert gate.summary(sample("verdict.json"))[0] == "NCCL validation passed."
    assert "gpu-2" in render(sample("verdict.json"))
