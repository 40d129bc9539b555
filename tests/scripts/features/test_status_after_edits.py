"""What `status` and `report` say after failed, stopped and reverted edits. conftest.py has the cluster."""

import re
import time

import pytest
from in_memory import gpus

from oci_slurm.cli.status import with_unfinished_change
from oci_slurm.cli.timeline import last_deploy
from oci_slurm.scripts.commands.status import status
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.results import StageTime
from oci_slurm.scripts.engine import timeline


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


@pytest.mark.parametrize("edit", [gpus(6), gpus(3), {"slurm": {"settings": {"SlurmctldPort": 6900}}}])
def test_status_knows_of_an_up_that_stopped_between_two_stages(cluster, edit):
    cluster.up(**edit, stop_before=stages.FIRST_CONTACT)
    report, stage, launch = status(), "command:remote:Command", "oci:Core/instance:Instance"
    assert report.is_half_done
    assert "has stopped" in with_unfinished_change(report, set()).problems[-1]
    assert "was killed" in with_unfinished_change(report, {stage}).problems[-1]
    assert with_unfinished_change(report, {launch}).problems == report.problems
    assert (cluster.up(), status().is_half_done) == ("", False)
