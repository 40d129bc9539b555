import json

import pytest

pytestmark = pytest.mark.long


def test_replace_swaps_one_host_and_no_other(four_nodes):
    cluster = four_nodes
    others = ("gpu-0", "gpu-1", "gpu-3")
    before, old, job = cluster.lives(*others), cluster.instances()["gpu-2"]["id"], cluster.start_job("gpu-1")
    assert f"job {job} of debian" in cluster.run("oci-slurm", "replace", "gpu-1", "--yes", code=1)
    # Without a terminal and without --yes, Pulumi declines.
    cluster.run("oci-slurm", "replace", "gpu-2", code=1)
    assert cluster.drained() == {}

    cluster.ssh("echo kept > replaced")
    assert f"{old}, serial LAB" in cluster.run("oci-slurm", "replace", "gpu-2", "--yes")
    assert cluster.instances()["gpu-2"]["id"] != old
    assert cluster.ssh("srun -w gpu-2 cat replaced") == "kept\n"
    assert (cluster.lives(*others), cluster.job_state(job)) == (before, "RUNNING")


def test_patch_stops_at_the_first_bad_batch(four_nodes):
    cluster = four_nodes
    later, job = cluster.lives("gpu-2", "gpu-3"), cluster.start_job("gpu-3")
    cluster.fault("gpu-1", "wrong-values")
    printed = cluster.run("oci-slurm", "patch", code=1)
    cluster.fault("gpu-1", "none")
    assert "Go on with: oci-slurm patch" in printed
    assert list(cluster.drained()) == ["gpu-1"]
    assert (cluster.lives("gpu-2", "gpu-3"), cluster.job_state(job)) == (later, "RUNNING")
    cluster.run("oci-slurm", "validate", "gpu-1")


def test_a_named_node_leaves_after_its_job_and_the_others_keep_their_addresses(four_nodes):
    cluster = four_nodes
    groups = {"gpu": {**cluster.setting("nodeGroups")["gpu"], "exclude": ["gpu-2"]}}
    before, leaving, staying = cluster.instances(), cluster.start_job("gpu-2"), cluster.start_job("gpu-3")

    # Interrupted while it waits, it puts the node back: reverting the edit would run nothing.
    with cluster.start_up(nodeGroups=groups, drainTimeout="10m") as killed:
        assert any("waiting for 1 job" in line for line in killed.stdout)
        assert list(cluster.drained()) == ["gpu-2"]
        cluster.kill(killed)
    cluster.wait_until(lambda: cluster.drained() == {}, seconds=30)

    cluster.ssh(f"scancel {leaving}")
    cluster.on("gpu-1", "sudo mv /etc/enroot/mounts.d{,.gone}; sudo touch /etc/enroot/mounts.d")
    broken = {"gpu": {**groups["gpu"], "nccl": {"NCCL_ALGO": "Tree"}}}
    assert "gpu-2 will bill" in cluster.up(code=1, nodeGroups=broken, drainTimeout="1m")
    cluster.on("gpu-1", "sudo rm /etc/enroot/mounts.d; sudo mv /etc/enroot/mounts.d{.gone,}")

    cluster.up(nodeGroups=groups)
    assert cluster.instances() == {name: found for name, found in before.items() if name != "gpu-2"}
    assert ("gpu-2" in cluster.states(), cluster.job_state(staying)) == (False, "RUNNING")
    assert "will bill" not in cluster.run("oci-slurm", "status")
    cluster.up()


def test_a_terminated_node_gets_no_job_and_costs_nothing_until_the_next_up_launches_it(four_nodes):
    cluster = four_nodes
    cluster.run("oci-slurm", "terminate", "gpu-3", "--yes")
    job = cluster.ssh("sbatch --parsable --no-requeue -w gpu-3 -o /dev/null --wrap true; sleep 5").strip()
    assert cluster.job_state(job) == "PENDING"
    assert "launches it again" in cluster.run("oci-slurm", "status", code=1)
    nodes = json.loads(cluster.ssh("sudo oci-slurm-host dashboard"))["nodes"]
    assert [node["name"] for node in nodes if not node["gpus"]] == ["gpu-3"]
    cluster.up()
    cluster.wait_until(lambda: cluster.job_state(job) == "COMPLETED")
    cluster.run("oci-slurm", "status")


def test_nodes_can_be_terminated_with_the_bastion_dead_and_zero_nodes_park_the_cluster(four_nodes):
    cluster = four_nodes
    # Slurm saves its state every 5 s, and would otherwise wake up with an earlier test's job.
    stale = "ReservationName=oci-slurm-validation Users=root StartTime=now Duration=UNLIMITED Nodes=ALL"
    cluster.ssh(f"echo kept > parked; scontrol create reservation {stale}; sleep 6; sync")
    cluster.fault("lab-bastion", "power-off")
    cluster.run("oci-slurm", "terminate", "gpu-1", "gpu-3", "--yes")
    assert sorted(cluster.instances()) == ["gpu-0", "gpu-2", "lab-bastion"]
    cluster.fault("lab-bastion", "none")

    cluster.setting("nodeGroups")["gpu"]["count"] = 0
    cluster.wait_until(cluster.states)
    cluster.up(drainTimeout="1m")
    assert (list(cluster.instances()), cluster.states()) == (["lab-bastion"], {})
    cluster.setting("nodeGroups")["gpu"]["count"] = 2
    cluster.up()
    assert cluster.ssh("srun -N2 cat parked") == "kept\n" * 2
