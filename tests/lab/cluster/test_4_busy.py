"""Edits and commands that once ended a job. tests/lab/walk mixes them at random."""

import pytest


def without(cluster, name, **more):
    return {"gpu": {**cluster.setting("nodeGroups")["gpu"], "exclude": [name], **more}}


def test_a_node_that_does_not_answer_slurm_is_not_empty(four_nodes):
    cluster, job = four_nodes, four_nodes.start_job("gpu-3")
    cluster.on("gpu-3", "sudo systemctl stop slurmd")
    # Slurm forgets the job, whose processes run on.
    cluster.give_up("gpu-3")
    assert f"step {job}.batch on gpu-3" in cluster.up(code=1, nodeGroups=without(cluster, "gpu-3"))
    assert cluster.ssh("sinfo -h -n gpu-3 -o %E") == "Not responding\n"
    assert "oci-slurm replace gpu-3" in cluster.run("oci-slurm", "status", code=1)
    cluster.on("gpu-3", "sudo pgrep -x sleep && sudo systemctl start slurmd")
    # Slurm ends the forgotten steps when slurmd registers, unless their job has only just been cancelled.
    cluster.wait_until(lambda: not cluster.on("gpu-3", "sudo pgrep -x slurmstepd", code=None))
    cluster.ssh(f"scancel {job}")
    cluster.up()


@pytest.mark.long
def test_a_node_whose_sshd_has_stopped_too_is_not_empty(four_nodes):
    cluster, job = four_nodes, four_nodes.start_job("gpu-3")
    daemons, wait = "slurmd ssh.service", "until [ -e /nfs/cluster/back ]; do sleep 1; done"
    script = f"sleep 1; systemctl stop {daemons}; pkill sshd; {wait}; systemctl start {daemons}"
    cluster.on("gpu-3", f"sudo systemd-run sh -c '{script}'; exit")
    cluster.wait_until(lambda: not cluster.on("gpu-3", "echo in", code=None).startswith("in"))
    cluster.give_up("gpu-3")
    assert "whatever runs on gpu-3" in cluster.up(code=1, nodeGroups=without(cluster, "gpu-3"))
    cluster.ssh("sudo touch /nfs/cluster/back")
    cluster.wait_until(
        lambda: cluster.on("gpu-3", "sudo pgrep -x slurmstepd || echo no", code=None) == "no\n"
    )
    cluster.ssh(f"scancel {job}; sudo rm /nfs/cluster/back")
    cluster.up()


def test_a_leavers_attached_job_ends_before_their_sessions_and_a_former_admins_session_has_no_sudo(cluster):
    def has_session(name):
        return bool(cluster.ssh(f"sudo pgrep -u {name} tmux", code=None))

    users, wait = cluster.setting("users"), "until [ -e /nfs/cluster/go ]; do sleep 1; done"
    new = {
        name: {"uid": uid, "sshKeys": [cluster.new_key(name)]} for name, uid in (("gil", 2030), ("hal", 2031))
    }
    cluster.up(users=users | new)
    cluster.login("gil", "gil", f"tmux new -d 'srun -J held -t 9 sh -c \"{wait}\"; sleep 600'")
    cluster.login("hal", "hal", "tmux new -d 'srun -J waits -t 9 --begin=now+1hour true; sleep 600'")
    cluster.login("carol", "carol", f"tmux new -d '{wait}; sudo -n whoami >said 2>&1'")
    cluster.wait_until(lambda: cluster.ssh("squeue -h -t running -n held"), 60)
    cluster.wait_until(lambda: cluster.ssh("squeue -h -n waits"), 60)
    cluster.ssh("scancel --signal=STOP $(squeue -h -n held -o %i)")
    cluster.wait_until(lambda: cluster.ssh("squeue -h -t stopped -n held"), 60)

    cluster.up(users=users | {"carol": users["carol"] | {"admin": False}})
    cluster.login("gil", "gil", "true", code=255)
    assert (has_session("gil"), has_session("hal")) == (True, False)
    assert cluster.ssh("squeue -h -n waits") == ""
    cluster.ssh("scancel --signal=CONT $(squeue -h -n held -o %i); sudo touch /nfs/cluster/go")
    cluster.wait_until(lambda: not has_session("gil"), 60)
    assert cluster.ssh("sacct -aXnP --name=held -u gil -o State") == "COMPLETED\n"
    assert "password is required" in cluster.ssh("sudo cat ~carol/said; sudo rm /nfs/cluster/go")
    cluster.up()


@pytest.mark.long
def test_no_job_starts_on_an_emptied_node_that_an_admin_resumes_and_one_that_names_it_stays_queued(
    four_nodes,
):
    cluster, groups = four_nodes, without(four_nodes, "gpu-3", count=5)
    cluster.fault("gpu-4", "no-capacity")
    cluster.up(code=1, nodeGroups=groups)
    cluster.fault("gpu-4", "none")
    submit = "sbatch --parsable -w gpu-3 -o /dev/null --wrap true"
    job = cluster.ssh(f"scontrol update NodeName=gpu-3 State=RESUME; {submit}; sleep 5").strip()
    assert cluster.job_state(job) == "PENDING"
    assert f"Job {job} waits for gpu-3" in cluster.up(nodeGroups=groups)
    cluster.ssh("sudo scontrol reconfigure; sleep 5")
    assert ("gpu-3" in cluster.instances(), cluster.job_state(job)) == (False, "PENDING")
    cluster.up()
    cluster.wait_until(lambda: cluster.job_state(job) == "COMPLETED")


@pytest.mark.long
def test_scratch_does_not_move_from_under_an_open_file_or_a_containers_mount(four_nodes):
    cluster, on_a_node = four_nodes, {"scratchOn": "node"}
    cluster.ssh("echo kept >/nfs/scratch/heirloom")
    mounted = "srun --container-name=pytorch --container-mounts=/nfs/scratch:/data sleep 600"
    for options in ("-o /nfs/scratch/log --wrap 'sleep 600'", f"-o /dev/null --wrap '{mounted}'"):
        job = cluster.ssh(f"sbatch --parsable -w gpu-1 {options}").strip()
        cluster.wait_until(lambda: cluster.on("gpu-1", "sudo pgrep -x sleep", code=None))
        assert "on gpu-1" in cluster.up(code=1, storage=on_a_node).partition("while these use it")[2]
        assert (cluster.job_state(job), cluster.drained()) == ("RUNNING", {})
        cluster.ssh(f"scancel {job}")
        cluster.wait_until_idle()
    for place, folder in ((on_a_node, "/mnt/localdisk/nfs"), ({"scratchOn": "bastion"}, "/export/cluster")):
        cluster.up(storage=place)
        assert folder in cluster.on("gpu-2", "grep /nfs/scratch /etc/fstab")
        assert cluster.ssh("srun -N4 cat /nfs/scratch/heirloom") == "kept\n" * 4


@pytest.mark.long
def test_a_resize_of_the_bastion_waits_for_attached_jobs(four_nodes):
    cluster, boot = four_nodes, "cat /proc/sys/kernel/random/boot_id"
    before = cluster.ssh(f"tmux new -d 'srun -J attached sleep 600'; {boot}")
    cluster.wait_until(lambda: cluster.ssh("squeue -h -n attached"), seconds=60)
    assert "Restarting the bastion would end: job" in cluster.up(code=1, bastion={"ocpus": 4})
    assert cluster.ssh(f"scancel -n attached; {boot}") == before
    cluster.edit(bastion={"ocpus": 4})
    cluster.up()
    cluster.wait_until(lambda: cluster.ssh(f"sinfo >/dev/null && {boot}", code=None) not in ("", before))


@pytest.mark.long
def test_reboot_waits_for_the_job_then_tests_the_node(four_nodes):
    cluster, job = four_nodes, four_nodes.start_job("gpu-2")
    before = cluster.lives("gpu-2")
    assert f"job {job} of debian" in cluster.run("oci-slurm", "reboot", "gpu-2", code=1)
    cluster.ssh(f"scancel {job}")
    assert "validation passed" in cluster.run("oci-slurm", "reboot", "gpu-2", "--timeout=1m")
    assert (cluster.lives("gpu-2") != before, cluster.drained()) == (True, {})


@pytest.mark.long
def test_no_step_fails_while_slurms_daemons_restart_for_a_new_setting(cluster):
    loop = (
        "while :; do srun --overlap true 2>>steps.err && echo >>steps.done || echo failed >>steps.err; done"
    )
    cluster.ssh("rm -f steps.*; touch steps.err")
    for node in ("gpu-0", "gpu-1"):
        job = cluster.ssh(
            f"sbatch --parsable -w {node} -o /dev/null --wrap 'for _ in 1 2 3; do {loop} & done; wait'"
        )
        cluster.job_nodes(job.strip())
    for age in (201, 202, 203):
        cluster.up(slurm={"settings": {"MinJobAge": age}})
    cluster.up()
    done = int(cluster.ssh("wc -l <steps.done"))
    cluster.wait_until(lambda: int(cluster.ssh("wc -l <steps.done")) > done)
    assert "failed" not in (said := cluster.ssh("cat steps.err")), said
