import re

import yaml

from oci_slurm.scripts.layout import HEALTH_CHECK

HOSTS = "localhost,gpu-0,gpu-1"


def on_every_host(cluster, command):
    """What the command printed on the bastion and two nodes."""
    printed = {}
    for line in cluster.ssh(f"pdsh -S -w {HOSTS} '{command}'").splitlines():
        host, _, text = line.partition(": ")
        printed[host] = printed.get(host, "") + text + "\n"
    assert len(printed) == 3
    return list(printed.values())


def test_the_default_partition_has_idle_nodes_with_their_own_hardware(cluster):
    assert cluster.ssh("sinfo -h -n gpu-0,gpu-1 -o '%P %D %t %c %G'") == "gpu* 2 idle 128 gpu:A100:8(S:0-1)\n"
    declared = int(cluster.ssh("sinfo -h -n gpu-0 -o %m"))
    found = int(re.search(r"RealMemory=(\d+)", cluster.on("gpu-0", "sudo slurmd -C"))[1])
    assert 0.9 * found < declared < found


def test_a_job_gets_sixteen_gpus_and_is_accounted(cluster):
    listed = cluster.cli("lab", "ssh", "--", "srun", "-N2", "--gres=gpu:8", "nvidia-smi", "-L")
    assert len(set(re.findall(r"UUID: (\S+)", listed))) == 16
    sacct = "sacct -a -X -n -P --name=nvidia-smi -o State,AllocTRES"
    cluster.wait_until(lambda: re.search(r"COMPLETED\|.*gres/gpu=16", cluster.ssh(sacct)), seconds=60)


def test_lab_ssh_passes_the_exit_code_on(cluster):
    assert cluster.cli("lab", "ssh", "--", "echo no >&2; exit 7", code=7) == "no\n"


def test_small_jobs_share_a_node(cluster):
    cluster.ssh("sbatch --array=0-7 -w gpu-0 --gres=gpu:A100:1 -o /dev/null --wrap 'sleep 300'")
    cluster.wait_until(lambda: cluster.ssh("squeue -h -t R -o %C").split() == ["16"] * 8, seconds=60)


def test_a_batch_job_writes_to_the_shared_home(cluster):
    job = cluster.ssh(
        "sbatch --wait --parsable -N2 --gres=gpu:8 -c4 -o job-%j.out --wrap 'srun hostname'"
    ).strip()
    assert len(set(cluster.ssh(f"cat job-{job}.out").split())) == 2


def test_an_interactive_shell_survives_logout_in_tmux_and_can_be_attached(cluster):
    cluster.ssh("tmux new -d -s main 'srun -J shell --pty bash'")
    steps = "squeue --me -s -h -o %i"
    cluster.wait_until(lambda: re.search(r"\d+\.0", cluster.ssh(steps)), seconds=60)
    step = re.search(r"\d+\.0", cluster.ssh(steps))[0]
    assert "gpu-" in cluster.ssh(f"sattach --layout {step}")
    # The shell ignores SIGTERM, and Slurm 24.11 can then take ten minutes to end the job.
    cluster.ssh(f"scancel --signal=KILL {step}")


def test_a_node_where_a_kill_failed_returns_once_the_process_has_ended_unless_an_admin_holds_it(cluster):
    def check():
        host = "sudo oci-slurm-host"
        cluster.ssh(f"{host} reconcile; pdsh -w gpu-[0-1] {host} health --slurm --wait 0; {host} reconcile")
        return cluster.drained()

    cluster.ssh("scontrol update NodeName=gpu-0 State=DRAIN Reason='loose cable'")
    check()
    # No signal ends a write to a frozen disk.
    cluster.on("gpu-1", "sudo fsfreeze --freeze /mnt/localdisk")
    try:
        cluster.on("gpu-1", "sudo systemd-run --quiet timeout --foreground 1 touch /mnt/localdisk/stuck")
        # As slurmstepd does after UnkillableStepTimeout.
        cluster.ssh("sleep 2; scontrol update NodeName=gpu-[0-1] State=DRAIN Reason='Kill task failed'")
        assert "health: Kill task failed: touch (pid" in check()["gpu-1"]
        cluster.run("oci-slurm", "validate", "gpu-1", code=1)
        assert "Kill task failed: touch (pid" in check()["gpu-1"]
    finally:
        cluster.on("gpu-1", "sudo fsfreeze --unfreeze /mnt/localdisk; sudo rm -f /mnt/localdisk/stuck")
    assert check() == {"gpu-0": "loose cable"}
    cluster.ssh("scontrol update NodeName=gpu-0 State=RESUME")
    assert check() == {}


def test_a_job_gets_slurmds_locked_memory_and_not_the_submitters(cluster):
    # Unlimited, unless this machine caps its containers lower.
    most = cluster.on("gpu-0", "sudo prlimit --pid 1 --memlock --noheadings --raw --output HARD").strip()
    limit = cluster.ssh("ulimit -S -l 16; srun -w gpu-0 prlimit --memlock --noheadings --raw --output SOFT")
    assert limit.strip() == most


def test_a_container_named_in_one_job_starts_by_name_in_the_next(cluster):
    image = "--container-image=nvcr.io#nvidia/tensorflow:22.11-tf2-py3"
    cluster.ssh(f"srun -w gpu-[0-1] {image} --container-name=tf touch /made-earlier")
    again = cluster.ssh("srun -w gpu-[0-1] --container-name=tf grep PRETTY /etc/os-release /made-earlier")
    assert again.count("tensorflow:22.11") == 2
    assert all(
        "container_scope=global" in text for text in on_every_host(cluster, "cat /etc/slurm/plugstack.conf")
    )


def test_preloaded_containers_are_each_users_own(cluster):
    look = "srun -t1 -w gpu-0 --container-name=pytorch bash -c 'grep PRETTY /etc/os-release; ls /'"
    cluster.ssh("srun -w gpu-0 --container-name=pytorch touch /the-admins")
    hers = cluster.login("alice", "alice", look)
    assert "private/pytorch" in hers
    assert "the-admins" not in hers
    assert "the-admins" in cluster.ssh(look)


def test_each_image_and_release_was_fetched_once(cluster):
    mirror = (cluster.root / "logs/mirror.log").read_text()
    releases = re.findall(r"GET /releases/(\S+)", mirror)
    # enroot twice, pyxis, nccl-tests, Miniforge, Spack, two for monitoring, and three for each of two CUDAs.
    assert len(releases) == len(set(releases)) == 14


def test_a_container_gets_the_jobs_gpus(cluster):
    job = "srun -w gpu-1 --gres=gpu:2 {} nvidia-smi -L".format
    inside = cluster.ssh(job("--container-name=pytorch"))
    assert inside.count("UUID") == 2
    assert inside == cluster.ssh(job(""))


def test_containers_get_rdma_devices_nccl_defaults_and_mounts(cluster):
    inside = "ls /dev/infiniband; cat /etc/nccl.conf /data/note; echo debug=$NCCL_DEBUG"
    printed = cluster.ssh(
        "mkdir -p data && echo mounted > data/note && NCCL_DEBUG=INFO "
        f"srun --container-name=pytorch --container-mounts=$HOME/data:/data bash -c '{inside}'"
    )
    assert {"uverbs15", "NCCL_IB_GID_INDEX=3", "mounted", "debug=INFO"} <= set(printed.split())
    assert "NCCL_IB_HCA==mlx5_0,mlx5_2," in printed


def test_the_admin_pulls_private_images_with_the_ngc_key_and_others_cannot(cluster):
    pull = "srun -t1 --container-image=nvcr.io#private/other:1 true"
    cluster.ssh(pull)
    assert "401" in cluster.login("alice", "alice", f"{pull} 2>&1", code=1)
    assert cluster.ssh("stat -c %a .config/enroot/.credentials; cat .config/enroot/.credentials") == (
        f"600\nmachine nvcr.io login $oauthtoken password {cluster.ngc_key}\n"
        f"machine authn.nvidia.com login $oauthtoken password {cluster.ngc_key}\n"
    )


def test_a_user_reads_no_cluster_secret_and_has_no_sudo(cluster):
    secrets = "/nfs/cluster/.oci-slurm/secrets/node_key /etc/slurm/slurmdbd.conf /etc/munge/munge.key"
    printed = cluster.login(
        "alice", "alice", f"cat {secrets} ~debian/.ssh/id_ed25519 2>&1; sudo -n true", code=1
    )
    assert printed.count("Permission denied") == 4


def test_enroot_works_without_a_session_and_for_a_user_made_by_hand(cluster):
    script = """
        sudo useradd --no-create-home --uid 3000 by-hand
        sudo rm -rf /mnt/localdisk/enroot/runtime && sudo systemd-tmpfiles --create
        sudo runuser -u by-hand -- env -i PATH=/usr/bin enroot list && sudo userdel by-hand
        env -i PATH=/usr/bin enroot list
    """
    assert "pyxis_pytorch" in cluster.on("gpu-1", "set -e" + script)


def test_shared_folders_are_the_same_on_every_host_and_local_disks_are_not(cluster):
    cluster.ssh("for place in ~ /nfs/cluster /nfs/scratch; do echo $place > $place/note; done")
    read = "cat ~/note /nfs/cluster/note /nfs/scratch/note; stat -c %U ~/note"
    assert set(on_every_host(cluster, read)) == {"/home/debian\n/nfs/cluster\n/nfs/scratch\ndebian\n"}
    assert cluster.ssh("cat /export/cluster/note") == "/nfs/cluster\n"
    disks = {cluster.on(node, "findmnt -n -o MAJ:MIN /mnt/localdisk") for node in ("gpu-0", "gpu-1")}
    assert len(disks) == 2


def test_updates_ran_and_rebooted_but_moved_nothing_that_is_held(cluster):
    versions = "cd /usr/share/lab; cat lab-sec* linux-* nvidia-*; ls /run/reboot-required 2>&1 | cut -d: -f3"
    assert set(on_every_host(cluster, versions)) == {"2\n6.8.1\n570.1\n570.1\n No such file or directory\n"}
    for printed in on_every_host(cluster, "sudo apt-get upgrade --simulate; apt-mark showhold"):
        assert "0 upgraded" in printed
        assert "\nslurm-client\n" in printed


def test_a_driver_that_escapes_the_holds_is_caught(cluster):
    fabric = "/usr/share/lab/nvidia-fabricmanager-570.version"
    script = (
        f"echo 570.2 > {fabric}; oci-slurm-host health --only gpu; code=$?; echo 570.1 > {fabric}; exit $code"
    )
    assert re.search(
        r"fail +fabric-manager .*570\.2", cluster.on("gpu-1", f"sudo bash -c '{script}'", code=1)
    )


def test_the_health_check_drains_a_node_and_the_bastion_lifts_that_hold_and_no_admins(cluster):
    check = f"sudo {HEALTH_CHECK}"
    each_minute = "sudo oci-slurm-host reconcile"
    assert "oci-slurm@reconcile" in cluster.ssh("systemctl list-timers")
    cluster.fault("gpu-1", "missing-gpu")
    cluster.on("gpu-1", check, code=1)
    assert cluster.drained()["gpu-1"].startswith("oci-slurm health: gpu-count")
    cluster.ssh(f"{each_minute}; scontrol update nodename=gpu-1 state=resume; {each_minute}")
    assert cluster.drained()["gpu-1"].startswith("oci-slurm health: gpu-count")
    cluster.fault("gpu-1", "none")
    cluster.on("gpu-1", check)
    cluster.ssh(each_minute)
    assert cluster.drained()["gpu-1"].strip() == "oci-slurm: not validated yet"
    cluster.ssh("sudo oci-slurm-host validate gpu-1; scontrol update nodename=gpu-1 state=drain reason=mine")
    cluster.on("gpu-1", check)
    cluster.ssh(each_minute)
    assert cluster.drained()["gpu-1"].strip() == "mine"
    cluster.ssh(f"scontrol update nodename=gpu-1 state=resume; {each_minute}")
    assert cluster.drained() == {}


def test_munge_and_ssh_work_between_all_hosts_without_a_prompt(cluster):
    assert "Success" in cluster.ssh("munge -n | ssh gpu-1 unmunge")
    assert cluster.ssh("ssh gpu-0 ssh gpu-1 ssh lab-bastion hostname") == "lab-bastion\n"


def test_logging_out_of_a_node_keeps_a_jobs_shared_memory(cluster):
    manager = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
    assert cluster.on("gpu-0", f"busctl get-property {manager} RemoveIPC") == "b false\n"


def test_a_step_waits_for_a_controller_that_is_away(cluster):
    script = "until [ -e ~/away ]; do sleep 0.2; done; srun echo ran"
    job = cluster.ssh(f"sbatch --parsable -o waited --wrap '{script}'").strip()
    cluster.wait_until(lambda: cluster.job_state(job) == "RUNNING", 60)
    try:
        cluster.ssh("sudo systemctl stop slurmctld; touch away")
        cluster.wait_until(lambda: "waiting for Slurm's controller" in cluster.ssh("cat waited"), 90)
    finally:
        cluster.ssh("sudo systemctl start slurmctld; rm away")
    cluster.wait_until(lambda: "ran" in cluster.ssh("cat waited").split(), 60)


def test_the_daemons_restart_by_hand_and_keep_the_queue(cluster):
    job = cluster.start_job("gpu-0")
    cluster.ssh(
        "pdsh -S -w gpu-[0-1] sudo systemctl stop slurmd && sudo systemctl restart slurmctld slurmdbd && "
        "pdsh -S -w gpu-[0-1] sudo systemctl start slurmd"
    )
    cluster.wait_until(lambda: cluster.states()["gpu-1"] == "idle")
    assert cluster.job_state(job) == "RUNNING"


def test_only_ssh_from_admin_addresses_gets_in(cluster):
    bastion, node = cluster.resources("PublicIp")[0]["ipAddress"], cluster.instances()["gpu-0"]["privateIp"]
    dial = "timeout 2 bash -c ': <>/dev/tcp/{}/{}'".format
    cluster.run("bash", "-c", dial(bastion, 22))
    cluster.run("bash", "-c", dial(bastion, 6817), code=124)
    cluster.run("bash", "-c", dial(node, 22), code=124)
    # The lab's workstation, from an address outside adminCidrs.
    router = "nsenter --net=/run/netns/router ip route"
    script = f"""
        ip address add 192.0.2.99/32 dev eth0; {router} add 192.0.2.99 dev workstation
        ssh -F/dev/null -b 192.0.2.99 -oConnectTimeout=2 {bastion}
        ip address del 192.0.2.99/32 dev eth0; {router} del 192.0.2.99
    """
    assert "timed out" in cluster.run("bash", "-c", f"exec 2>&1; {script}")


def test_the_host_firewall_is_open_to_the_cluster_alone_and_keeps_oracles_rules(cluster):
    for rules in on_every_host(cluster, "sudo iptables -S"):
        ours = re.findall(r"-A INPUT -s (\S+) .*oci-slurm", rules)
        assert "172.16.0.0/21" in ours
        assert len(ours) == len(set(ours)) and set(ours) <= {"172.16.0.0/21", "10.224.0.0/12"}
        assert "-A INPUT -j REJECT" in rules
        assert "-A InstanceServices" in rules


def test_only_root_and_system_accounts_can_read_the_metadata_service(cluster):
    service = yaml.safe_load((cluster.root / "project/Pulumi.lab.yaml").read_text())["config"]
    read = f"curl -fsS -m 5 -H Authorization:Bearer\\ Oracle {service['oci-slurm:metadataUrl']}/opc/v2/host"
    for printed in on_every_host(cluster, f"sudo {read}; sudo -u munge {read}; {read} 2>&1; echo exit $?"):
        assert printed.count("rackId") == 2
        assert printed.endswith("exit 7\n")
    cluster.login("alice", "alice", f"srun -t1 {read}", code=7)
