import json
import os
import signal
import subprocess

import pytest

from oci_slurm.scripts.layout import ARTIFACTS


def test_after_all_hosts_restart_the_cluster_comes_back_by_itself(cluster):
    cluster.ssh("echo kept | tee ~/before /nfs/cluster/before /nfs/scratch/before")
    before = cluster.lives("gpu-0", "gpu-1")
    cluster.cli("lab", "restart")
    everywhere = (
        "srun -w gpu-[0-1] --gres=gpu:8 --container-name=pytorch --container-mounts=/nfs:/nfs,/home:/home"
    )
    read = f"{everywhere} cat ~/before /nfs/cluster/before /nfs/scratch/before"
    cluster.wait_until(
        lambda: cluster.ssh("pdsh -w gpu-[0-1] systemctl is-active slurmd", code=None).count(" active") == 2
    )
    cluster.wait_until_idle()
    assert cluster.ssh(read) == "kept\n" * 6
    assert cluster.ssh("cat /nfs/scratch/before") == "kept\n"
    assert not set(before[0]) & set(cluster.lives("gpu-0", "gpu-1")[0])


@pytest.mark.long
def test_editing_users_keys_and_images_touches_no_instance_and_no_job(cluster):
    before, job = cluster.lives("gpu-0", "gpu-1"), cluster.start_job("gpu-0")
    cluster.login("alice", "alice", "echo hers > thesis")
    cluster.ssh("sacctmgr -i add account mine && sacctmgr -i modify account users set MaxJobs=77")
    bob = {"uid": 2002, "sshKeys": [cluster.new_key("bob")], "partitions": "gpu", "containers": "pytorch"}
    users = {
        "bob": bob,
        "carol": {**cluster.setting("users")["carol"], "admin": False, "maxGpus": 2, "partitions": "gpu"},
    }
    containers = {"pytorch": {"image": "nvcr.io/nvidia/pytorch:2", "users": ["ubuntu"]}}
    secrets = {"sshPublicKey": cluster.new_key("old-admin"), "ngcApiKey": "nvapi-MARKER-new"}
    cluster.up(users=users, containers=containers, accounts={}, groups={}, **secrets)

    known = "sacctmgr -nP list associations format=Account,User,Partition,GrpTRES,MaxJobs"
    found = cluster.ssh(known).split()
    assert {"mine||||", "users|bob|gpu||77", "users|carol|gpu|billing=2000,gres/gpu=2|77"} < set(found)
    assert len([line for line in found if "carol" in line]) == 1
    assert not [line for line in found if line.startswith("vision")]
    cluster.login("carol", "carol", "sudo -n true", code=1)
    assert cluster.ssh("grep -o MARKER.* .config/enroot/.credentials") == "MARKER-new\n" * 2

    look = "srun -w gpu-[0-1] --container-name=pytorch grep PRETTY /etc/os-release"
    assert cluster.ssh(look).count("pytorch:2") == 2
    assert cluster.login("bob", "bob", look).count("pytorch:2") == 2
    closed = f"srun -t1 -n1 find {ARTIFACTS}/images -maxdepth 1 -name '*.sqsh' ! -readable"
    assert [len(cluster.login(name, name, closed).split()) for name in ("bob", "carol")] == [0, 1]
    assert cluster.login("old-admin", "debian", "whoami") == "debian\n"
    cluster.login("alice", "alice", "true", code=255)

    cluster.edit(sshPublicKey=cluster.new_key("admin"))
    cluster.up()
    assert cluster.login("alice", "alice", "cat thesis") == "hers\n"
    cluster.login("old-admin", "debian", "true", code=255)
    assert [line for line in cluster.ssh(known).split() if "carol" in line] == ["users|carol|||77"]
    assert (cluster.lives("gpu-0", "gpu-1"), cluster.job_state(job)) == (before, "RUNNING")


@pytest.mark.long
def test_replacing_a_dead_bastion_keeps_nodes_jobs_homes_accounting_and_its_host_key(cluster):
    before, job = cluster.lives("gpu-0", "gpu-1"), cluster.start_job("gpu-1")
    old = cluster.instances()["lab-bastion"]
    cluster.ssh("echo kept > survivor; srun -J earlier true; sleep 6; sync")
    scan = ("ssh-keyscan", "-t", "ed25519", cluster.resources("PublicIp")[0]["ipAddress"])
    host_key = cluster.run(*scan)
    cluster.fault("lab-bastion", "power-off")
    assert "The bastion is down: OCI says that it is STOPPED" in cluster.run("oci-slurm", "status", code=1)
    with subprocess.Popen(
        cluster.command("oci-slurm", "replace", "bastion", "--yes"),
        env=cluster.env,
        stdout=subprocess.PIPE,
        text=True,
    ) as replace:
        # The fault goes by the host's name, so the new one would have it too.
        cluster.wait_until(lambda: cluster.instances().get("lab-bastion", {}).get("id") != old["id"])
        cluster.fault("lab-bastion", "none")
        printed = replace.stdout.read()
    assert replace.returncode == 0, printed
    assert cluster.run(*scan) == host_key != ""

    new = cluster.instances()["lab-bastion"]
    assert new["id"] != old["id"]
    # Launched with today's keys, though edits of them are otherwise ignored.
    assert cluster.config.get("oci-slurm:sshPublicKey", "") in new["metadata"]["ssh_authorized_keys"]
    assert (cluster.lives("gpu-0", "gpu-1"), cluster.job_state(job)) == (before, "RUNNING")
    assert cluster.ssh("srun -w gpu-0 cat survivor") == "kept\n"
    assert "COMPLETED" in cluster.ssh("sacct -n -X --name=earlier -o State")
    assert "pytorch" in cluster.ssh("srun --container-name=pytorch grep PRETTY /etc/os-release")


def test_a_failed_stage_names_its_cause_and_puts_the_last_good_settings_back(cluster):
    groups = {"gpu": {**cluster.setting("nodeGroups")["gpu"], "nccl": {"NCCL_ALGO": "Tree"}}}
    cluster.on("gpu-1", "sudo mv /etc/enroot/mounts.d{,.gone}; sudo touch /etc/enroot/mounts.d")
    printed = cluster.up(code=1, nodeGroups=groups)
    cluster.on("gpu-1", "sudo rm /etc/enroot/mounts.d; sudo mv /etc/enroot/mounts.d{.gone,}")

    assert "stage containers failed on gpu-1 " in printed
    assert "/etc/enroot/mounts.d" in printed
    assert "/var/log/oci-slurm/containers/" in printed
    assert "NCCL_ALGO" not in cluster.on("gpu-0", "cat /etc/nccl.conf")
    assert [reason[:27] for reason in cluster.drained().values()] == ["oci-slurm setup: containers"]

    status = cluster.run("oci-slurm", "status", code=1)
    assert "held by setup" in status and "failed in the stage containers" in status

    # The edit is reverted, so only the count of attempts tells Pulumi that there is work to do.
    cluster.up()
    assert cluster.drained() == {}
    cluster.run("oci-slurm", "status")


@pytest.mark.long
def test_a_node_with_another_host_key_is_refused(cluster):
    key = "/etc/ssh/ssh_host_ed25519_key"
    reload = "sudo systemctl reload ssh"
    cluster.on(
        "gpu-1", f"sudo mv {key}{{,.real}}; sudo ssh-keygen -q -t ed25519 -N '' -f {key} </dev/null; {reload}"
    )
    printed = cluster.validate(code=1)
    unchecked = "-oStrictHostKeyChecking=no -oGlobalKnownHostsFile=/dev/null -oUserKnownHostsFile=/dev/null"
    cluster.ssh(f"ssh {unchecked} gpu-1 'sudo mv {key}{{.real,}}; sudo rm {key}.pub; {reload}'")
    assert "Host key verification failed" in printed
    cluster.validate()


@pytest.mark.long
def test_adding_a_group_touches_no_existing_node_even_when_the_up_is_killed(cluster):
    before, job = cluster.lives("gpu-0", "gpu-1"), cluster.start_job("gpu-0")
    groups = {
        **cluster.setting("nodeGroups"),
        "big": {"shape": "bm.gpu.h100.8", "count": 1, "localDisk": False},
        "cpu": {"shape": "VM.Standard.E5.Flex", "count": 1},
        "try": {"shape": "VM.GPU.A10.1", "count": 1},
    }
    with cluster.start_up(nodeGroups=groups) as killed:
        assert any("os-updates: starting on big-0" in line for line in killed.stdout)
        os.killpg(killed.pid, signal.SIGKILL)
    assert "copied to 3 nodes, 2 of them from the bastion" in cluster.up(nodeGroups=groups)
    assert "images" not in cluster.on("try-0", "ls /mnt/localdisk/enroot")

    assert cluster.ssh("sinfo -h -p big -o '%P %N %t %c %G'") == "big big-0 idle 224 gpu:H100:8(S:0-1)\n"
    assert "big-0" not in cluster.ssh("sinfo -h -p gpu -o %N")
    assert "H100" in cluster.ssh("srun -p big --gres=gpu:1 nvidia-smi -L")
    assert cluster.ssh("srun -p try --gres=gpu:A10:1 nvidia-smi -L").count("NVIDIA A10 ") == 1
    assert cluster.ssh("srun -p cpu --container-name=pytorch printenv SLURMD_NODENAME") == "cpu-0\n"
    assert json.loads(cluster.run("pulumi", "stack", "output", "bandwidth", "--json"))["big"]["nodes"] == 1

    # Removing it again waits for its job, and gives up without touching it.
    busy = cluster.start_job("big-0", "-p big")
    assert f"job {busy} of debian on big-0" in cluster.up(code=1)
    assert (cluster.job_state(busy), cluster.drained()) == ("RUNNING", {})
    submit = "sbatch --parsable --gres=gpu:1 -o /dev/null --wrap 'sleep 3000'"
    # Once it runs, nothing shows that a job lists `try`.
    either = cluster.ssh(f"{submit} -p big,try,gpu -w gpu-1").strip()
    cluster.wait_until(lambda: cluster.job_state(either) == "RUNNING")
    waiting = [
        cluster.ssh(f"{submit} --begin=now+1hour {where}").strip() for where in ("-p big,gpu", "-p big")
    ]
    cluster.ssh(f"scancel {busy}")
    assert f"Job {waiting[1]} waits for big, which is gone" in cluster.up(drainTimeout="60s")
    assert "big-0" not in cluster.instances() | cluster.states()
    assert [cluster.job_state(each) for each in (either, *waiting)] == ["RUNNING", "PENDING", "PENDING"]
    cluster.ssh(f"{submit} -p big", code=1)
    assert "try" not in cluster.login("alice", "alice", "sinfo")
    assert (cluster.lives("gpu-0", "gpu-1"), cluster.job_state(job)) == (before, "RUNNING")


@pytest.mark.long
def test_a_new_image_reimages_the_nodes_in_place_and_keeps_their_disks_and_the_bastion(cluster):
    cluster.ssh("echo kept > /nfs/scratch/old")
    before = cluster.instances()
    cluster.edit(image={"id": "ocid1.image.oc1..second", "os": "ubuntu-24.04"})
    job = cluster.start_job("gpu-1")
    assert f"job {job} of debian on gpu-1" in cluster.up(code=1)
    assert (cluster.instances(), cluster.job_state(job), cluster.drained()) == (before, "RUNNING", {})
    cluster.ssh(f"scancel {job}")
    cluster.up(drainTimeout="1m")

    for name, now in cluster.instances().items():
        assert now["id"] == before[name]["id"]
        assert (now["bootVolumeId"] == before[name]["bootVolumeId"]) == (name == "lab-bastion")
    assert cluster.ssh("cat /nfs/scratch/old; srun -w gpu-[0-1] cat /nfs/scratch/old") == "kept\n" * 3
