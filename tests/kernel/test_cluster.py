"""A bastion and a node go through the real stages. A third guest is the cloud's storage, and an outsider.

The tests run in order, and each builds on the last.
"""

import asyncio
import json
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pulumi
import pytest
import yaml
from kernel.guest import BOOT_ID, wait_until
from kernel.image import SLURM_ARCHIVE

from oci_slurm.bootstrap.builders.slurm import slurm_files
from oci_slurm.bootstrap.deployment import Deployment, payload_for
from oci_slurm.config import load_config
from oci_slurm.config.systems import DEFAULT_SLURM
from oci_slurm.lab.place import ISCSI_PORTAL
from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.hosts import NODE_ROLES, Host
from oci_slurm.scripts.engine import job_steps
from oci_slurm.scripts.engine.steps import inputs_from

GIB = 2**30
BASTION, NODE, MOUNT_TARGET, OUTSIDE = "172.16.0.2", "172.16.4.10", "172.16.1.10", "203.0.113.9"
SHARES = {name: f"{MOUNT_TARGET}:/srv/{name}" for name in ("home", "data")}
IQN, PORTAL = "iqn.2015-12.invalid.test:data", f"{ISCSI_PORTAL}:3260"
SHARED = ["/home/alice", "/nfs/cluster", "/nfs/scratch"]
MINIMAL = yaml.safe_load((Path(__file__).parents[1] / "config/Pulumi.minimal.yaml").read_text())["config"]
SETTINGS = {
    "oci-slurm:image": {**MINIMAL["oci-slurm:image"], "os": "debian-13"},
    "oci-slurm:metadataUrl": f"http://{MOUNT_TARGET}:22",
    "oci-slurm:nodeGroups": {"gpu": {"shape": "BM.GPU.A10.4", "count": 1}},
    "oci-slurm:slurm": {"version": DEFAULT_SLURM},
    "oci-slurm:software": {"basics": False, "conda": False, "docker": True},
    # It needs containers and GPUs.
    "oci-slurm:validation": {"enabled": False},
    "oci-slurm:users": {
        "alice": {"uid": 2001, "sshKeys": [MINIMAL["oci-slurm:sshPublicKey"]]},
        "dana": {"uid": 2002, "quota": "1GB"},
    },
    "oci-slurm:groups": {"team": {"gid": 3001, "members": ["alice", "dana"]}},
}
IMAGES_DOCKER = {"features": {"buildkit": True, "containerd-snapshotter": True}, "labels": ["from=image"]}
LATE_VOLUME = """
[Unit]
DefaultDependencies=no
After=remote-fs-pre.target
Before=export-cluster.mount

[Service]
Type=oneshot
ExecStart=sleep 30

[Install]
WantedBy=export-cluster.mount
"""
OPENS = 'for gpu in /dev/nvidia[0-9]; do (: <"$gpu") 2>&1 && echo "$gpu opens"; done; true'


class Cluster:
    def __init__(self, boot):
        self.config = load_config(MINIMAL | SETTINGS)
        self.volumes = {"size_gb": 50, "shares": {}}
        hubs, ends = zip(socket.socketpair(), socket.socketpair(), strict=True)
        self.cloud = boot("cloud", cables=hubs)
        self.bastion = boot("bastion", cables=ends[:1])
        self.node = boot("gpu-0", cables=ends[1:], drives=[1, 1], cpus=2)
        self.hosts = (self.bastion, self.node)
        for end in (*hubs, *ends):
            end.close()

    def deploy(self):
        config = self.config
        together(
            lambda: self.cloud.prepare(f"{MOUNT_TARGET}/32", f"{ISCSI_PORTAL}/32", f"{OUTSIDE}/32"),
            lambda: self.bastion.prepare(f"{BASTION}/32"),
            lambda: self.node.prepare(f"{NODE}/32"),
        )
        together(
            lambda: self.cloud.script("cloud.sh", str(config.network.vcn_cidr)),
            lambda: self.resize(50),
            lambda: self.node.script("gpus.sh", "4"),
            lambda: self.run_stages("access"),
        )
        self.run_stages("data-volume people")
        controller = self.payload("controller")
        slurm = replace(controller.slurm, build_url=f"file://{SLURM_ARCHIVE}")
        # With no GitHub to fetch pyxis from, the stage's other steps run by themselves.
        munge = {"munge.key": self.bastion.sh("base64 /export/cluster/.oci-slurm/secrets/munge.key")}
        inputs = inputs_from(replace(controller, slurm=slurm), munge, CAN_HAVE_TREE=False)
        steps = "database build-slurm prepare-upgrade munge slurmdbd slurmctld limit-logins".split()
        self.bastion.steps(*steps, env={}, files=inputs)
        self.run_stages("accounting software policy")
        key = self.bastion.sh("cat /export/cluster/.oci-slurm/secrets/node_key.pub")
        self.node.sh("cat >/home/debian/.ssh/authorized_keys", stdin=key)
        self.run_stages("first-contact people-on-nodes")
        # The other stages need the internet or a GPU, so the node is excused from them.
        records = "/export/cluster/.oci-slurm/state/records.json"
        stored = json.loads(self.bastion.sh(f"cat {records}"))
        stored["nodes"]["gpu-0"]["failed"] = dict.fromkeys(("storage", "slurm", "tools"), "not run yet")
        self.bastion.sh(f"cat >{records}", stdin=json.dumps(stored))
        self.run_stages("storage slurm")
        self.node.sh("mkdir -p /etc/docker; cat >/etc/docker/daemon.json", stdin=json.dumps(IMAGES_DOCKER))
        self.run_stages("tools")

    def run_stages(self, names):
        for name in names.split():
            self.bastion.stage(name, self.payload(name))

    def payload(self, name):
        async def build():
            known = pulumi.Output.from_input
            shares = {share: known(path) for share, path in self.volumes["shares"].items()}
            volume = (known(IQN), known(PORTAL), str(self.volumes["size_gb"]), shares)
            deployment = Deployment(self.config, "test", "bastion", known("bastion"), known(BASTION), *volume)
            deployment.nodes = known([Host("gpu-0", "gpu", NODE, "instance/volume", NODE_ROLES)])
            return await known(payload_for(stages.BY_NAME[name], deployment)).future()

        return asyncio.run(build())

    def change(self, **volumes):
        """Runs only the steps that read these, since whole stages take minutes here."""
        self.volumes |= volumes
        volume = self.payload("data-volume")
        inputs = inputs_from(volume, volume.shares)
        together(
            lambda: self.bastion.steps(
                "data-volume", "state-disk", "nfs-server", "data-share", env={}, files=inputs
            ),
            lambda: self.node.steps("shared-mounts", "data-share", env={}, files=inputs),
        )

    def resize(self, size):
        self.cloud.script("target.sh", IQN, PORTAL, str(size))

    def srun(self, options, script, code=0):
        return alice(self.bastion, f"srun --quiet {options} bash -c {shlex.quote(script)}", code)

    def start_job(self):
        job = alice(self.bastion, "sbatch --parsable --gres=gpu:1 -c1 --mem=50M --wrap 'sleep 3000'")
        # Slurm calls it running while its Prolog still checks the node.
        wait_until(lambda: self.node.sh("pgrep --uid alice --exact sleep", code=None), "the job")
        return job

    def job_state(self, job):
        return self.bastion.sh(f"squeue --noheader --states=all --format=%T --jobs={job}")

    def check_firewalls(self):
        def answers(source, address, port):
            dial = f"socket.create_connection(('{address}', {port}), 30, ('{source}', 0))"
            said = self.cloud.sh(shlex.join(["python3", "-c", f"import socket; {dial}"]), code=None)
            assert not said or "No route to host" in said, said  # What a REJECT looks like.
            return not said

        for address, port in ((BASTION, 2049), (BASTION, 6817), (NODE, 6818)):
            assert answers(MOUNT_TARGET, address, port)
            assert not answers(OUTSIDE, address, port)
        assert answers(OUTSIDE, BASTION, 22)
        # Oracle's own rule still keeps users off the disks.
        dial = f": </dev/tcp/{ISCSI_PORTAL}/3260"
        self.bastion.sh(dial)
        assert "refused" in alice(self.bastion, dial, code=1)
        # And ours keeps them from the metadata service's port, for which an SSH port stands in.
        dial = f": </dev/tcp/{MOUNT_TARGET}/22"
        for host in self.hosts:
            host.sh(dial)
            assert "connect:" in alice(host, dial, code=1)

    def check_confinement(self):
        lines = self.srun("--gres=gpu:1 -c1", OPENS).splitlines()
        opened = [line.split()[0] for line in lines if line.endswith("opens")]
        assert len(opened) == 1, lines
        assert sum("Operation not permitted" in line for line in lines) == 3
        return opened[0]

    def check_modules(self):
        assert self.srun("-c1", "source /etc/profile; module load slurm greeter; echo $GREETING") == "hello"
        for host in self.hosts:
            assert "srun" in alice(host, "cat /opt/packages/examples/user-guide.md")

    def check_docker(self):
        inside = f"ip -4 address show eth0; sleep 5 | nc -w 20 {BASTION} 22"
        printed = self.node.sh(f"docker run --rm --gpus all tiny /usr/bin/busybox sh -c '{inside}'")
        assert "inet 198.18.0.2/24" in printed and "SSH-2.0" in printed
        assert "NVIDIA_VISIBLE_DEVICES=all" in self.node.sh("cat /run/hook-was-asked").split()


def together(*calls):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda call: call(), calls))


def alice(guest, script, code=0, user="alice"):
    return guest.sh(f"runuser --user {user} -- bash -ec {shlex.quote(f'cd; {script}')}", code=code)


def mounted(guest, target):
    """Source, type and options."""
    return guest.sh(f"awk '$2 == \"{target}\" {{ print $1, $3, $4 }}' /proc/mounts").split()


@pytest.fixture(scope="module")
def cluster(boot):
    cluster = Cluster(boot)
    cluster.deploy()
    return cluster


def test_the_node_and_the_bastion_share_their_folders_over_nfs(cluster):
    for folder in SHARED:
        assert mounted(cluster.node, folder.removesuffix("/alice"))[1] == "nfs4"
        alice(cluster.node, f"echo {folder} >{folder}/from-node")
        assert alice(cluster.bastion, f"cat {folder}/from-node") == folder
    assert "nconnect=16" in mounted(cluster.node, "/nfs/cluster")[2]
    assert cluster.bastion.sh("lsblk -no TRAN $(findmnt -no SOURCE /export/cluster)") == "iscsi"
    assert cluster.node.sh("lsblk -no TYPE $(findmnt -no SOURCE /mnt/localdisk)") == "raid0"


def test_a_quota_stops_its_user_on_every_shared_folder_and_nobody_else(cluster):
    alice(cluster.node, "fallocate -l 900M big", user="dana")
    for folder in ("/home/dana", "/nfs/cluster", "/nfs/scratch"):
        assert "quota exceeded" in alice(cluster.node, f"fallocate -l 200M {folder}/more", 1, "dana")
    alice(cluster.node, "fallocate -l 2G big; rm big")
    cluster.bastion.sh("oci-slurm-host quotas")
    assert "Space: 0.9 of 1.0 GB" in alice(cluster.bastion, "disk-quota", user="dana")
    assert "of 25.0 GB" in alice(cluster.bastion, "disk-quota")
    alice(cluster.bastion, "rm -f big more /nfs/*/more", user="dana")


def test_someone_who_is_over_the_default_when_quotas_start_can_still_write(cluster):
    no_limit = "xfs_quota -x -c 'limit -u bhard=0 2001' /export/cluster"
    cluster.bastion.sh(f"systemctl stop oci-slurm@quotas.timer oci-slurm@quotas; {no_limit}")
    alice(cluster.bastion, "fallocate -l 28G big")
    cluster.bastion.sh("oci-slurm-host quotas; systemctl start oci-slurm@quotas.timer")
    alice(cluster.node, "fallocate -l 1G more")
    assert "quota exceeded" in alice(cluster.node, "fallocate -l 8G most", code=1)
    alice(cluster.bastion, "rm -f big more most")
    wait_until(lambda: "of 25.0 GB" in alice(cluster.bastion, "disk-quota"), "the default to apply")


def test_a_groups_files_are_shared_over_nfs_whatever_the_umask(cluster):
    alice(cluster.node, "umask 077; echo one >/nfs/cluster/projects/team/notes")
    assert (
        alice(cluster.node, "cd /nfs/cluster/projects/team; echo two >>notes; cat notes", user="dana")
        == "one\ntwo"
    )


def test_nfs_obeys_the_list_of_those_who_may_read_an_image(cluster):
    cluster.bastion.sh("cd /export/cluster; umask 077; echo layers >listed; setfacl -m user:dana:r listed")
    assert alice(cluster.node, "cat /nfs/cluster/listed", user="dana") == "layers"
    assert "Permission denied" in alice(cluster.node, "cat /nfs/cluster/listed 2>&1", code=1)


def test_a_login_cannot_take_the_bastions_memory_from_slurm(cluster):
    hog = "dd if=/dev/zero of=/dev/null count=1 bs=$(awk '/MemTotal/ { print int($2 * 0.6) }' /proc/meminfo)K"
    assert "137" in alice(cluster.bastion, f"ssh -oBatchMode=yes localhost {shlex.quote(hog + '; echo $?')}")
    assert "is UP" in cluster.bastion.sh("scontrol ping")
    assert cluster.bastion.sh("cat /sys/fs/cgroup/user.slice/cpu.weight") == "25"


def test_a_login_beside_a_job_has_the_jobs_own_tmp(cluster):
    job = cluster.start_job()
    cluster.srun(f"--jobid={job} --overlap", "echo mine | tee /tmp/note /dev/shm/note")
    assert alice(cluster.bastion, "ssh -oBatchMode=yes gpu-0 cat /tmp/note /dev/shm/note") == "mine\nmine"
    assert "note" not in cluster.node.sh("ls /tmp /dev/shm")
    cluster.bastion.sh(f"scancel {job}")


def test_a_node_without_slurmd_is_empty_once_its_job_and_the_login_beside_it_have_ended(cluster):
    def steps():
        return sorted(step.partition(".")[2] for step in job_steps.parse(cluster.node.sh(job_steps.LIST)))

    job = cluster.start_job()
    wait_until(lambda: steps() == ["batch"], "earlier jobs to end")
    alice(cluster.bastion, "ssh -oBatchMode=yes gpu-0 'tail -f /dev/null &>/dev/null &'")
    cluster.node.sh("systemctl stop slurmd")
    try:
        assert steps() == ["batch", "extern"]
        cluster.node.sh("pkill --uid alice")
        wait_until(lambda: not steps(), "the node to be empty")
        assert "extern" in cluster.node.sh(job_steps.LIST)
    finally:
        cluster.node.sh("systemctl start slurmd")
    wait_until(lambda: cluster.job_state(job) in ("FAILED", "CANCELLED"), "the job to end")


def test_the_firewalls_admit_the_cluster_alone(cluster):
    cluster.check_firewalls()


def test_a_user_without_a_job_cannot_log_in_to_the_node(cluster):
    assert "pam_slurm_adopt" in alice(cluster.bastion, "ssh -oBatchMode=yes gpu-0 true", code=255)


def test_a_job_and_a_login_beside_it_open_its_gpu_and_no_other(cluster):
    assert alice(cluster.node, OPENS).count("opens") == 4
    assert cluster.check_confinement() == "/dev/nvidia0"
    assert "opens" not in cluster.srun("", OPENS)
    job = cluster.start_job()
    login = alice(cluster.bastion, f"ssh -oBatchMode=yes gpu-0 {shlex.quote(OPENS)}").splitlines()
    assert [line for line in login if "not permitted" not in line] == ["/dev/nvidia0 opens"]
    assert cluster.check_confinement() == "/dev/nvidia1"
    cluster.bastion.sh(f"scancel {job}")


def test_a_job_has_its_core_its_memory_and_unlimited_locked_memory(cluster):
    # The limit of the shell that submits must not reach the job.
    assert alice(cluster.bastion, "ulimit -l 64; srun -Q -c1 bash -c 'nproc; ulimit -l'") == "1\nunlimited"
    take = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
    cluster.srun("--mem=100M", f"{take}50M")
    assert "oom_kill" in cluster.srun("--mem=100M", f"{take}200M", code=1)


def test_slurmd_confines_jobs_with_the_setting_that_oracle_linux_8_needs(cluster):
    image = {**SETTINGS["oci-slurm:image"], "os": "oracle-linux-8"}
    theirs = slurm_files(load_config(MINIMAL | SETTINGS | {"oci-slurm:image": image}), "test", "bastion")
    put = "cat >/etc/slurm/cgroup.conf; systemctl restart slurmd"
    cluster.node.sh(put, stdin=theirs["cgroup.conf"])
    assert cluster.srun("-c1", "taskset -c 0,1 nproc") == "1"
    cluster.check_confinement()
    cluster.node.sh(put, stdin=cluster.payload("slurm").files["cgroup.conf"])


def test_shared_software_reaches_a_job_over_nfs_and_only_an_admin_changes_it(cluster):
    module = "#%Module1.0\nsetenv GREETING hello\n"
    cluster.bastion.sh("cat >/opt/modules/modulefiles/greeter", stdin=module)
    for folder in ("/opt/modules", "/opt/packages"):
        assert mounted(cluster.node, folder)[1] == "nfs4"
        assert "denied" in alice(cluster.node, f"touch {folder}/mine", code=1)
    cluster.check_modules()


def test_docker_runs_a_container_for_root_alone_and_keeps_its_images_on_the_local_disk(cluster):
    assert "permission denied" in alice(cluster.node, "docker ps", code=1)
    cluster.node.sh("tar -C / -c usr/bin/busybox | docker import - tiny")
    cluster.check_docker()
    stores = cluster.node.sh("find /mnt/localdisk/docker /var/lib/containerd -name busybox").split()
    assert stores and all(path.startswith("/mnt/localdisk/") for path in stores)
    assert "from=image" in cluster.node.sh("docker info")
    assert cluster.node.sh("jq .features.buildkit /etc/docker/daemon.json") == "true"
    cluster.check_firewalls()


def test_the_volume_grows_and_a_data_share_appears_under_a_running_job(cluster):
    job = cluster.start_job()
    cluster.resize(80)
    cluster.change(size_gb=80, shares={"data": SHARES["data"]})
    size = cluster.node.sh("df -B1 --output=size /nfs/cluster | tail -1")
    assert int(size) == pytest.approx(80 * GIB, rel=0.01)
    own = cluster.bastion.sh("df -B1 --output=size /export/cluster/.oci-slurm/state | tail -1")
    assert int(own) == pytest.approx(4 * GIB, rel=0.05)

    alice(cluster.node, "echo /nfs/data >/nfs/data/from-node; flock /nfs/data/from-node true")
    assert alice(cluster.bastion, "cat /nfs/data/from-node") == "/nfs/data"
    assert "vers=3" in mounted(cluster.node, "/nfs/data")[2]
    assert cluster.job_state(job) == "RUNNING"
    cluster.bastion.sh(f"scancel {job}")


def test_after_a_reboot_of_both_hosts_everything_is_back_by_itself_though_the_volume_is_late(cluster):
    cluster.bastion.sh("cat >/etc/systemd/system/late.service; systemctl enable late", stdin=LATE_VOLUME)
    jobs = "sacct --allusers --allocations --noheader --starttime=now-1days --format=JobID"
    before = cluster.bastion.sh(jobs).split()
    boots = [host.sh(BOOT_ID) for host in cluster.hosts]
    for host in cluster.hosts:
        # Late enough for the agent to answer first.
        host.sh("systemd-run --on-active=8 --timer-property=AccuracySec=1s systemctl reboot")
    for host, old in zip(cluster.hosts, boots, strict=True):
        host.wait_for_boot(other_than=old)
    for host in cluster.hosts:
        state = host.sh("systemctl is-system-running --wait || systemctl --failed")
        assert state == "running"
        assert "ordering cycle" not in host.sh("journalctl --boot --quiet _PID=1")
    wait_until(lambda: cluster.bastion.sh("sinfo -ho %T", code=None) == "idle", "the node to be idle")
    waits_for = cluster.node.sh("systemctl show --value --property=After slurmd").split()
    assert {"opt-modules.mount", "opt-packages.mount"} <= set(waits_for)

    for host in cluster.hosts:
        for folder in (*SHARED, "/nfs/data"):
            assert alice(host, f"cat {folder}/from-node") == folder
    assert before
    assert cluster.bastion.sh(jobs).split() == before
    assert "usrquota" in mounted(cluster.bastion, "/export/cluster")[2]
    assert "hidepid" in mounted(cluster.node, "/proc")[2]
    cluster.check_firewalls()
    cluster.check_confinement()
    cluster.check_modules()
    cluster.check_docker()


def test_home_moves_to_file_storage_where_a_home_that_is_there_wins(cluster):
    cluster.cloud.sh("mkdir /srv/home/bob; echo theirs >/srv/home/bob/file")
    cluster.bastion.sh("mkdir -p /home/bob; echo ours >/home/bob/file")
    slurmd = "systemctl show --property=InvocationID,ActiveState slurmd"
    before = cluster.node.sh(slurmd)
    cluster.change(shares=SHARES)
    for host in cluster.hosts:
        assert mounted(host, "/home")[0] == SHARES["home"]
        assert alice(host, "cat from-node /home/bob/file").split() == ["/home/alice", "theirs"]
    cluster.srun("", "echo new >from-job")
    assert cluster.cloud.sh("cat /srv/home/alice/from-job") == "new"
    assert cluster.node.sh(slurmd) == before


def test_shares_go_away_without_their_server_and_home_returns_to_the_volume(cluster):
    cluster.cloud.sh(f"iptables -I INPUT -d {MOUNT_TARGET} -j DROP")
    cluster.node.sh("systemd-run --quiet touch /nfs/data/stuck")
    cluster.change(shares={})
    for host in cluster.hosts:
        assert mounted(host, "/nfs/data") == []
        assert MOUNT_TARGET not in host.sh("cat /etc/fstab /proc/mounts")
        assert alice(host, "cat from-node /home/bob/file").split() == ["/home/alice", "ours"]
