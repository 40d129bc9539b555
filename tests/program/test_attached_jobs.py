"""The program's own wait, before it restarts the bastion."""

import asyncio
from subprocess import CompletedProcess
from unittest.mock import AsyncMock, Mock

import pulumi
import pytest
from program.test_preflight import running

from oci_slurm.bootstrap import attached_jobs
from oci_slurm.testing import example_config


@pytest.fixture
def wait(monkeypatch):
    def wait(*answers):
        calls = AsyncMock()
        calls.ask.side_effect = [CompletedProcess([], code, printed, "") for code, printed in answers]
        monkeypatch.setattr(attached_jobs, "_ask", calls.ask)
        config, after = example_config(drainTimeout=0), Mock(urn=Mock(future=calls.imported))
        loop = asyncio.new_event_loop()
        try:
            loop.run_until_complete(
                attached_jobs.wait_for_attached_jobs("", config, attached_jobs.Replacing(), after)
            )
        finally:
            loop.close()
        return [call[0] for call in calls.mock_calls]

    return wait


def test_it_asks_only_once_all_that_comes_before_the_restart_is_done(wait):
    assert wait((0, "1 7 ada\n")) == ["imported", "ask"]


def test_a_controller_that_does_not_answer_is_not_taken_for_an_empty_queue(wait):
    with pytest.raises(pulumi.RunError, match="would end: srun of ada"):
        wait((1, ""), (0, "srun   ada\n"))


def test_a_bastion_whose_controller_is_down_can_be_resized_once_no_srun_is_left(wait):
    assert wait((1, ""), (1, "")) == ["imported", "ask", "ask"]


def test_a_resize_leaves_the_bastion_alone_while_a_job_is_attached(deploy, cloud_type, monkeypatch):
    ask = AsyncMock(return_value=CompletedProcess([], 0, "0 7 ada\n", ""))
    monkeypatch.setattr(attached_jobs, "_ask", ask)
    deploy(cloud_type(getInstances=running()), drainTimeout=0)
    cloud = cloud_type(getInstances=running())
    with pytest.raises(pulumi.RunError, match="Restarting the bastion would end: job 7"):
        deploy(cloud, drainTimeout=0, bastion={"ocpus": 4})
    assert "cluster-bastion" not in cloud.inputs
