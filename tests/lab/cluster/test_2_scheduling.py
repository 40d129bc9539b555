"""What Slurm gives a job. tests/lab/slurm repeats these on the release that real clusters build."""

import re
import time

# The simulated BM.GPU4.8 has two sockets, each with 64 CPUs and four GPUs.
CPUS_PER_SOCKET, GPUS_PER_SOCKET = 64, 4


def hold(cluster, options, count=1):
    submit = f"sbatch --parsable -w gpu-1 {options} -o /dev/null --wrap 'sleep 600'"
    jobs = cluster.ssh(f"for i in $(seq {count}); do {submit}; done").split()
    cluster.wait_until(lambda: all(cluster.job_state(job) == "RUNNING" for job in jobs), 60)
    return jobs


def sockets(cluster, job):
    """Those of the job's CPUs, and those of its GPUs."""
    shown = re.search(r"CPU_IDs=(\S+) .*IDX:([^)]+)", cluster.ssh(f"scontrol --details show job {job}"))
    cpus, gpus = (map(int, re.findall(r"\d+", listed)) for listed in shown.groups())
    return {cpu // CPUS_PER_SOCKET for cpu in cpus}, {gpu // GPUS_PER_SOCKET for gpu in gpus}


def test_the_gates_ranks_had_every_cpu_of_their_nodes(cluster):
    listing = cluster.ssh("sacct --allusers -n -P --starttime=now-1day -o JobID,NNodes,AllocCPUS,JobName")
    steps = re.findall(r"^\d+\.0\|(\d+)\|(\d+)\|oci-slurm-nccl-", listing, re.MULTILINE)
    assert {int(cpus) // int(nodes) for nodes, cpus in steps} == {2 * CPUS_PER_SOCKET}


def test_a_small_job_gets_cores_near_its_gpu(cluster):
    # Four cores each, so that without affinity all eight jobs would fit on the first socket.
    placed = [sockets(cluster, job) for job in hold(cluster, "--gres=gpu:1 -c 8", count=8)]
    assert sorted(map(str, placed)) == ["({0}, {0})"] * 4 + ["({1}, {1})"] * 4


def test_a_job_may_still_have_more_cores_than_are_near_its_gpu(cluster):
    for options in ("-c 100", "--exclusive"):
        [job] = hold(cluster, f"--gres=gpu:1 {options}")
        assert sockets(cluster, job)[0] == {0, 1}
        cluster.ssh(f"scancel {job}")


def test_a_gpu_does_not_stand_idle_because_the_cores_near_it_are_taken(cluster):
    hold(cluster, f"-c {CPUS_PER_SOCKET}")
    assert len(hold(cluster, "--gres=gpu:1 -c 8", count=8)) == 8


def test_rank_0_is_on_the_first_node_of_the_list(cluster):
    look = "echo $SLURM_PROCID $SLURMD_NODENAME $(scontrol show hostnames $SLURM_STEP_NODELIST | head -1)"
    _, node, first = min(
        cluster.ssh(f"srun -Q -N2 --ntasks-per-node=2 bash -c '{look}'").splitlines()
    ).split()
    assert node == first


def test_a_job_that_is_requeued_to_the_node_that_crashed_under_it_runs_again(cluster):
    work = 'srun --container-name=pytorch true && { [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 600; }'
    job = cluster.ssh(f"sbatch --parsable -N2 -w gpu-[0-1] -o requeued.out --wrap '{work}'").strip()
    cluster.wait_until(lambda: "COMPLETED" in cluster.ssh(f"sacct -n -j {job}.0 -o State"), 60)
    cluster.on("gpu-0", "sync")
    cluster.fault("gpu-0", "power-off")
    cluster.give_up("gpu-0")
    cluster.wait_until(lambda: cluster.job_state(job) == "PENDING", 60)
    # A real node takes minutes to boot, so the controller's order to end the job never reaches it.
    time.sleep(30)
    cluster.fault("gpu-0", "none")
    cluster.wait_until_idle()
    cluster.ssh(f"scontrol update JobId={job} StartTime=now")
    cluster.wait_until(lambda: cluster.job_state(job) in ("COMPLETED", "FAILED"), 90)
    assert cluster.job_state(job) == "COMPLETED", cluster.ssh("cat requeued.out")
