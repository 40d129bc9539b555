"""One `up` of the working tree, on a cluster in use. The tests look at what it left, in this order."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from oci_slurm.scripts import bundle
from oci_slurm.scripts.contract.encoding import decode
from oci_slurm.scripts.contract.lifecycle import Owner
from oci_slurm.scripts.engine.lifecycles import Lifecycles

NODES = ("gpu-0", "gpu-1", "gpu-2")
TRAINING = """#!/bin/bash -e
srun --container-name=pytorch --container-mount-home bash -c 'until [ -e ~/upgraded ]; do sleep 1; done'
srun --container-name=pytorch nvidia-smi -L
"""
KEPT = (
    "sacct -X -n -P -u alice -S now-1day --name=earlier -o JobID,State,Start,End,AllocTRES,Account,QOS",
    "sacctmgr -n -P list assoc format=account,user,share,grptres,grptresmins,qos | "
    "sed -E 's/billing=[0-9]+,|,preemptible//g'",
    "sudo cat /home/alice/notes /nfs/scratch/alice",
    "sudo sh -c 'cat /export/cluster/.oci-slurm/validation/*/verdict.json'",
)


def alice(cluster, script):
    return cluster.login("alice", "alice", script).strip()


def snapshot(cluster):
    cloud = [sorted(found["id"] for found in cluster.resources(kind)) for kind in ("Instance", "Volume")]
    return cloud, cluster.lives(*NODES), [cluster.ssh(command) for command in KEPT]


@pytest.fixture(scope="module")
def upgrade(released):
    cluster = released
    assert bundle.release() not in cluster.ssh("readlink /opt/oci-slurm/current")
    alice(cluster, "echo home >notes; echo scratch >/nfs/scratch/alice")
    write = "sh -c 'echo inside >/installed'"
    alice(cluster, f"srun -J earlier -w gpu-1 --gres=gpu:1 -t 1 --container-name=pytorch {write}")
    cluster.wait_until(lambda: "COMPLETED" in cluster.ssh(KEPT[0]))
    cluster.ssh("scontrol update NodeName=gpu-2 State=DRAIN Reason='loose cable'")
    alice(cluster, f"printf %s {shlex.quote(TRAINING)} >train.sh")
    running = alice(cluster, "sbatch --parsable -N2 --gres=gpu:2 -t 60 -o train.out train.sh")
    queued = alice(cluster, "sbatch --parsable --gres=gpu:1 -t 5 -o queued.out --wrap 'srun hostname'")
    cluster.wait_until(lambda: "RUNNING" in cluster.ssh(f"sacct -n -j {running}.0 -o State"))
    before = snapshot(cluster)
    # This only points the lab at today's program and stack file.
    cluster.up("--help")
    refused = cluster.run("oci-slurm", "validate", "gpu-1", code=2)
    review = cluster.run(
        "sh", "-c", "pulumi preview --parallel 5000 --json --show-sames | oci-slurm review -"
    )
    # Killed before the lifecycles exist, while they are first stored, and between two stages on the nodes.
    halfway = []
    for stage in ("controller", "policy", "storage"):
        kill_in(cluster, stage)
        status = json.loads(cluster.run("oci-slurm", "status", "--json", code=None))
        halfway.append({name: node["reason"] for name, node in status["nodes"].items()})
    return SimpleNamespace(
        before=before,
        jobs=(running, queued),
        refused=refused,
        review=review,
        halfway=halfway,
        printed=cluster.up(),
    )


def kill_in(cluster, stage):
    """Both Pulumi and the stage's own process on the bastion."""
    worker = f"[l]aunch.py work {stage}"
    watch = f"for _ in $(seq 6000); do sudo pkill -KILL -f '{worker}' && exit; sleep 0.05; done; exit 1"
    with cluster.start_up() as killed, ThreadPoolExecutor() as pool:
        pool.submit(killed.stdout.read)
        try:
            cluster.ssh(watch)
        finally:
            cluster.kill(killed)


def test_beforehand_commands_refuse_and_the_review_shows_nothing_disrupted(upgrade):
    assert "another release" in upgrade.refused
    assert "Stages that will run" in upgrade.review and "Disrupts" not in upgrade.review


def test_an_upgrade_that_is_killed_half_way_leaves_every_node_as_it_was(upgrade):
    assert upgrade.halfway == [{"gpu-0": "", "gpu-1": "", "gpu-2": "loose cable"}] * 3


def test_no_host_or_volume_is_replaced_and_nothing_stored_is_lost(released, upgrade):
    assert snapshot(released) == upgrade.before
    assert not re.search(r"\d+ (replaced|deleted)", upgrade.printed)
    current = released.ssh(f"pdsh -N -w localhost,{','.join(NODES)} readlink /opt/oci-slurm/current")
    assert current.count(bundle.release()) == 1 + len(NODES)


def test_tested_nodes_stay_in_service_and_the_admins_drain_stays(released, upgrade):
    assert {name: reason.strip() for name, reason in released.drained().items()} == {"gpu-2": "loose cable"}
    assert [released.job_state(job) for job in upgrade.jobs] == ["RUNNING", "PENDING"]


def test_the_lifecycles_have_each_nodes_pass_and_the_admins_hold(released, upgrade):
    stored = json.loads(released.ssh("cat /export/cluster/.oci-slurm/state/lifecycles.json"))
    nodes = decode(Lifecycles, stored).nodes
    assert [(node.has_current_pass, list(node.holds)) for node in nodes.values()] == [
        (True, []),
        (True, []),
        (True, [Owner.ADMIN]),
    ]


def test_running_nodes_get_the_cores_near_their_gpus(released, upgrade):
    assert set(released.ssh("sinfo --Node --noheader --format=%G").split()) == {"gpu:A100:8(S:0-1)"}


def test_the_operators_commands_read_what_the_release_stored(released, upgrade):
    status = json.loads(released.run("oci-slurm", "status", "--json", code=None))
    assert (status["verdict"]["verdict"], sorted(status["nodes"])) == ("pass", list(NODES))
    assert "alice" in released.run("oci-slurm", "usage")
    released.wait_until(lambda: released.ssh("sudo oci-slurm-host dashboard").count('"use": 0.0') >= 24)
    released.run("oci-slurm", "report", "--output", released.folder / "report.html")
    assert "gpu-2" in (released.folder / "report.html").read_text()


def test_the_running_job_ends_well_and_then_the_queued_one_runs(released, upgrade):
    alice(released, "touch upgraded")
    ended = f"sacct -X -n -P -j {','.join(upgrade.jobs)} -o State,Restarts"
    released.wait_until(lambda: "ING" not in released.ssh(ended))
    output = alice(released, "cat train.out queued.out")
    assert released.ssh(ended).split() == ["COMPLETED|0"] * 2, output
    assert output.count("NVIDIA A100") == 4


def test_a_preloaded_container_keeps_what_was_written_in_it(released, upgrade):
    assert alice(released, "srun -Q -w gpu-1 -t 1 --container-name=pytorch cat /installed") == "inside"


def test_the_upgraded_nodes_pass_the_gate(released, upgrade):
    released.ssh("scontrol update NodeName=gpu-2 State=RESUME")
    released.wait_until_idle()
    assert "passed" in released.validate()


def test_a_second_up_changes_nothing(released, upgrade):
    assert re.search(r"Resources:\s+\d+ unchanged", released.up("--expect-no-changes"))


def test_scratch_stays_on_its_node_until_that_leaves_and_then_moves_under_a_job(released, upgrade):
    source = "grep /nfs/scratch /etc/fstab"
    assert "/mnt/localdisk/nfs" in released.ssh(source)
    write = "i=0; until [ -e moved ]; do i=$((i+1)); echo $i >>/nfs/scratch/count || exit; sleep 1; done"
    write += "; seq $i | cmp - /nfs/scratch/count"
    job = alice(released, f"sbatch --parsable -w gpu-1 -t 30 --wrap {shlex.quote(write)}")
    released.wait_until(lambda: released.job_state(job) == "RUNNING")
    released.setting("nodeGroups")["gpu"]["exclude"] = [0]
    released.up(drainTimeout="1m")
    assert "/export/cluster" in released.ssh(source)
    assert alice(released, "touch moved; srun -Q -t 1 cat /nfs/scratch/alice") == "scratch"
    released.wait_until(lambda: released.job_state(job) not in ("RUNNING", "COMPLETING"))
    assert released.job_state(job) == "COMPLETED"


def test_the_upgraded_cluster_keeps_users_apart(released, upgrade):
    for folder in ("slurm", "mysql"):
        found = released.ssh(f"sudo df --output=target /export/cluster/.oci-slurm/{folder}/")
        assert found.split()[-1] == "/export/cluster/.oci-slurm/state"
    alice(released, "srun -Q -w gpu-1 -t 1 touch /tmp/hush")
    dana = "srun -Q -w gpu-1 -t 1 --container-name=common true; srun -Q -w gpu-1 -t 1 ls /tmp; sacct -an"
    assert not re.search("hush|earlier", released.login("dana", "dana", dana))
