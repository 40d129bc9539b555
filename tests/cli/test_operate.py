"""What `status` and `validate` make of the bastion's answers, and of its silence."""

from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from oci_slurm.cli import operate, status
from oci_slurm.cli.deployed import Unreachable
from oci_slurm.cli.main import app
from oci_slurm.cloud import census
from oci_slurm.scripts.contract.encoding import dumps
from oci_slurm.scripts.contract.results import NodeStatus, Status


@pytest.fixture
def run_status(monkeypatch):
    def run(answer, bastion_state="RUNNING"):
        for name, returns in [
            ("cluster_resources", []),
            ("bastion_in", None),
            ("instances_in", {"bastion": {"id": "b"}}),
            ("homes_in", [({}, "compartment", {})]),
        ]:
            monkeypatch.setattr(status, name, Mock(return_value=returns))
        monkeypatch.setattr(status, "fetch", Mock(side_effect=[answer]))
        found = [census.Running("b", "dev-bastion", {}, bastion_state)] if bastion_state else []
        monkeypatch.setattr(census, "running_instances", lambda *_: found)
        return CliRunner().invoke(app, ["status"], catch_exceptions=False)

    return run


def report(problems=(), **node):
    return dumps(Status({"gpu-0": NodeStatus("", "idle", "", **node)}, list(problems), True, "", None, []))


def test_status_exits_1_only_when_something_needs_a_person(run_status):
    answers = (report(), report(needs_person=True), report(["A disk is full."]))
    assert [run_status(answer).exit_code for answer in answers] == [0, 1, 1]


def test_status_dates_each_pass_and_says_when_it_no_longer_counts(run_status):
    assert "2030-01-02 03:04 (outdated)" in run_status(report(passed_at="2030-01-02T03:04:05Z")).stdout


@pytest.mark.parametrize("state", ["RUNNING", "STOPPED", ""])
def test_status_blames_the_way_to_the_bastion_only_if_oci_says_that_it_runs(run_status, state):
    result = run_status(Unreachable("Check adminCidrs."), state)
    assert ("adminCidrs" in result.stdout) == (state == "RUNNING")
    assert (result.exit_code, "oci-slurm replace bastion" in result.stdout) == (1, True)


def test_validate_hands_the_named_nodes_to_the_bastion(monkeypatch):
    asked = []
    monkeypatch.setattr(operate, "find_bastion", lambda *_: None)
    monkeypatch.setattr(operate, "run_stage", lambda _, __, request: asked.append(request.nodes))
    result = CliRunner().invoke(app, ["validate", "gpu-2", "gpu-0"])
    assert (result.exit_code, asked) == (0, [("gpu-2", "gpu-0")])
