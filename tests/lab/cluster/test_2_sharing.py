"""Two ordinary users, alice and dana, neither of whom can stop or read the other."""

import shlex

import pytest


@pytest.fixture
def alice(cluster):
    return lambda script, code=0: cluster.login("alice", "alice", script, code).strip()


@pytest.fixture
def dana(cluster):
    return lambda script, code=0: cluster.login("dana", "dana", script, code).strip()


def start(cluster, user, options, script="sleep 600"):
    job = user(f"sbatch --parsable -o /dev/null {options} --wrap {shlex.quote(script)}")
    cluster.wait_until(lambda: cluster.job_state(job) == "RUNNING", 60)
    return job


def test_a_submit_line_a_script_and_a_process_are_hidden_but_the_queue_shows(cluster, alice, dana):
    job = start(cluster, alice, "-w gpu-0 -t 5 -J hush --export=ALL,TOKEN=hush", "sh -c 'sleep 600; : hush'")
    alice("setsid sh -c 'sleep 20; : hush' </dev/null >/dev/null 2>&1 &")
    look = (
        "ps -e ww e; systemctl status --full --no-pager; systemctl status --full --no-pager user-2001.slice"
    )
    ask = (
        f"sacct -aP -o SubmitLine,JobName; squeue -a; scontrol show job; scontrol write batch_script {job} -"
    )
    everything = f"{look}; {ask}; srun -Q -w gpu-0 -t 1 ps -e ww e; job-queue"
    assert "hush" not in dana(f"({everything}) 2>&1")
    assert "hush" in cluster.ssh(f"sudo sh -c '{look}' || true") and "TOKEN=hush" in alice(f"{ask}")
    for listing in (dana("job-queue"), dana("srun -Q -t 1 job-queue")):
        assert [job, "alice", "gpu", "medium", "R"] in [line.split()[:5] for line in listing.splitlines()]
    assert "password is required" in dana("sudo -n -u slurm squeue", code=1)


def test_each_job_has_its_own_tmp_and_shm_which_go_with_it(cluster, alice, dana):
    job = start(cluster, alice, "-w gpu-0 -t 5", "echo x | tee /tmp/hush /dev/shm/hush; sleep 600")
    assert "hush" not in dana("srun -Q -w gpu-0 -t 1 ls -R /tmp /dev/shm")
    assert alice(f"srun -Q --jobid={job} --overlap cat /tmp/hush /dev/shm/hush") == "x\nx"
    find = "sudo find /tmp /dev/shm /mnt/localdisk/jobs -name hush"
    assert cluster.on("gpu-0", find).startswith("/mnt/localdisk/jobs/")
    alice(f"scancel {job}")
    cluster.wait_until(lambda: not cluster.on("gpu-0", find, code=None), 60)


def test_each_user_has_a_private_folder_on_the_local_disk(alice, dana):
    alice("srun -w gpu-0 -t 1 touch /mnt/localdisk/users/alice/x")
    assert "Permission denied" in dana("srun -w gpu-0 -t 1 ls /mnt/localdisk/users/alice", code=2)


@pytest.mark.long
def test_a_job_without_a_time_fits_what_is_left_of_its_budget(cluster, alice):
    alice("srun -t 1 --gres=gpu:4 sleep 20")
    # The whole budget, as the default would be but for what has been spent.
    chosen = alice("sbatch --parsable -o /dev/null -t 600 --gres=gpu:1 --wrap true")
    job = alice("sbatch --parsable -o /dev/null --gres=gpu:1 --wrap true")
    cluster.wait_until(lambda: cluster.job_state(job) == "COMPLETED", 120)
    assert cluster.ssh(f"squeue --noheader --format='%T %l' --jobs={chosen}") == "PENDING 10:00:00\n"


def test_a_job_is_charged_for_the_gpus_that_it_blocks(cluster, dana):
    def billed(options):
        job = start(cluster, dana, f"-t 1 {options}")
        taken = cluster.ssh(f"squeue --noheader --Format=tres-alloc: --jobs={job}; scancel {job}")
        return int(dict(item.split("=") for item in taken.strip().split(","))["billing"]) / 1000

    assert [billed(options) for options in ("--gres=gpu:1", "-c 128", "-c 32")] == [1, 8, 2]
    assert 7 < billed("--mem=0") <= 8


def test_a_preemptible_job_is_warned_and_requeued(cluster, alice, dana):
    script = "trap 'echo warned >>~/preempted; exit' USR1; touch ~/trap-is-set; sleep 600 & wait"
    job = start(cluster, dana, "-q preemptible -w gpu-0 --gres=gpu:8 --signal=B:USR1", script)
    # Slurm warns once, even if the job is still in its Prolog.
    cluster.wait_until(lambda: "trap-is-set" in dana("ls"), 60)
    assert alice("srun -Q -w gpu-0 --gres=gpu:1 -t 1 echo ran") == "ran"
    assert dana("cat preempted") == "warned"
    assert cluster.ssh(f"squeue --noheader --Format=RestartCnt --jobs={job}").strip() == "1"
    assert cluster.ssh("sacctmgr -nP list qos preemptible format=UsageFactor") == "0.250000\n"


def test_a_group_shares_its_folder_and_nobody_else_sees_it(cluster, alice, dana):
    alice("umask 077; mkdir /nfs/cluster/projects/team/a; echo one >/nfs/cluster/projects/team/a/notes")
    assert (
        dana("cd /nfs/cluster/projects/team/a; srun -Q -t 1 sh -c 'echo two >>notes; cat notes'")
        == "one\ntwo"
    )
    assert "Permission denied" in cluster.login("carol", "carol", "ls /nfs/cluster/projects/team", code=2)


def test_a_container_is_there_for_everyone_and_copied_at_its_first_use(cluster, dana):
    copies = "sudo ls /mnt/localdisk/enroot/data/2010"
    assert "pyxis_common" not in cluster.on("gpu-0", copies)
    run = "srun -Q -w gpu-0 -t 1 --container-name=common"
    dana(f"{run} touch /mine & first=$!; {run} true && wait $first")
    assert dana(f"{run} ls /mine") == "/mine"
    assert "pyxis_common" in cluster.on("gpu-0", copies)
    assert "does not exist" in dana("srun -t 1 --container-name=pytorch true", code=1)


def test_sshd_takes_keys_only(cluster):
    refusals = cluster.ssh(
        "for h in localhost gpu-0; do ssh -oPubkeyAuthentication=no $h 2>&1; done", code=255
    )
    assert refusals.count("Permission denied (publickey).") == 2


def test_logins_together_cannot_take_the_whole_bastion(cluster):
    weight, memory = cluster.ssh(
        "systemctl show -p CPUWeight user.slice; systemctl show -p MemoryMax user.slice"
    ).split()
    assert weight == "CPUWeight=25" and "infinity" not in memory
    assert cluster.ssh("systemctl show --value -p OOMScoreAdjust slurmctld mariadb").split() == ["-900"] * 2


def test_with_the_volume_full_jobs_run_and_up_works_and_a_leavers_jobs_never_start(cluster, alice, dana):
    users = cluster.setting("users")
    erin = {"erin": {"uid": 2020, "sshKeys": [cluster.new_key("erin")]}}
    # As root, since a quota would stop a user first. The second takes the last blocks.
    fill = "fallocate -l $(($(df -B1 --output=avail /home | tail -1) - 2**22)) /home/dana/a"
    fill += "; cat /dev/zero >/home/dana/b"
    assert "No space left" in cluster.ssh(f"sudo bash -c {shlex.quote(fill)}", code=1)
    try:
        job = start(cluster, alice, "-t 1", "sleep 5")
        cluster.wait_until(lambda: alice(f"sacct -XnP -j {job} -o State") == "COMPLETED", 60)
        cluster.ssh("sudo oci-slurm-host dump-accounting")
        cluster.up(users=users | erin)
    finally:
        cluster.ssh("sudo rm /home/dana/a /home/dana/b")

    def as_erin(script):
        return cluster.login("erin", "erin", script).strip()

    running = start(cluster, as_erin, "-t 20")
    queued = as_erin(f"sbatch --parsable -t 1 -d afterany:{running} --wrap true")
    cluster.up()
    cluster.ssh(f"scancel {running}")
    reason = f"squeue --noheader --format=%r --jobs={queued}"
    cluster.wait_until(lambda: cluster.ssh(reason) == "AssocGrpJobsLimit\n", 90)

    # Without her home, as on a new file system, the volume still remembers her.
    cluster.ssh("sudo rm -r /home/erin; sudo groupadd --system scanner")
    assert "uid 2020 owns the files of erin" in cluster.up(code=1, users=users | {"finn": {"uid": 2020}})
    assert "clashes with scanner" in cluster.up(code=1, users=users | {"scanner": {"uid": 2021}})
    cluster.ssh("! getent passwd finn scanner 2021")
    cluster.up()
