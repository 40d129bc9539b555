"""A seeded random walk over a busy cluster. `make test-walk SEED=7 STEPS=50` takes or replays one."""

import os

import pytest
from lab.cluster.conftest import new_cluster
from lab.walk import rules
from lab.walk.steps import BURST, GPU, Walk

from oci_slurm.config.systems import DEFAULT_SLURM

pytestmark = pytest.mark.lab
SEED, STEPS = map(int, os.environ.get("OCI_SLURM_WALK", "0:3").split(":"))


def test_no_step_loses_a_job_or_a_file_or_closes_the_cluster():
    with new_cluster() as cluster:
        alice = {key: cluster.setting("users")["alice"][key] for key in ("uid", "sshKeys")}
        cluster.edit(
            users={"alice": alice},
            accounts={},
            containers={},
            nodeGroups={"gpu": GPU | {"count": 3}, "burst": BURST},
            healing={"maxFaults": 100},
            osUpdates={"enabled": False},
            software={"basics": False, "modules": False, "conda": {"enabled": False}, "apptainer": False},
            # So that Slurm gives up on a dead node within a step.
            slurm={"settings": {"SlurmdTimeout": 45}} | ({"version": DEFAULT_SLURM} if SEED % 2 else {}),
            # An srun that starts just as a move of scratch suspends its job tries again after two minutes.
            validation={"timeLimit": "60s", "queueWait": "3m"},
            bootTimeout="90s",
            drainTimeout="3m",
        )
        cluster.up()
        rules.start_jobs(cluster)
        walk = Walk(cluster, SEED)
        try:
            for _ in range(STEPS):
                walk.take_step()
        except AssertionError as error:
            replay = f"make test-walk SEED={SEED} STEPS={len(walk.log)}"
            raise AssertionError("\n".join([f"Replay it with `{replay}`. The steps:", *walk.log])) from error
        assert walk.jobs_done > STEPS
