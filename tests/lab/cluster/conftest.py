"""One lab for all these tests, driven as a user would.

The files run in the order of their names. Each test leaves the cluster healthy, so any can run alone.
"""

import contextlib
import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from lab.cluster.researchers import SOFTWARE

from oci_slurm.lab import control, machine, sandbox
from oci_slurm.lab.cloud import changing
from oci_slurm.lab.place import Lab
from oci_slurm.scripts.layout import STATE

ROOT = Path(__file__).parents[3]
COMMAND = str(Path(sys.executable).with_name("oci-slurm"))


def kill_up(lab, started, after_seconds=0.5):
    """As when its machine dies, plugins and all. The cloud finishes the change that it has been asked for."""
    session = ["--session", str(started.pid)]
    subprocess.run(["pkill", "-STOP", "--exact", "pulumi", *session], check=False)
    time.sleep(after_seconds)
    with changing(lab):
        subprocess.run(["pkill", "-KILL", *session], check=False)


class Cluster:
    ngc_key = "nvapi-MARKER-7c1d9e"

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "lab"
        self.env = os.environ | {"OCI_SLURM_LAB_DIR": str(self.root)}
        self.traces_before = self.traces()
        self.config = yaml.safe_load((ROOT / "Pulumi.dev.yaml").read_text())["config"]
        self.edit(
            accounts={"vision": {"fairShare": 3, "gpuHours": 10}},
            users={
                "alice": {"uid": 2001, "sshKeys": [self.new_key("alice")], "email": "alice@example.com"}
                | {"account": "vision", "qos": ["medium"], "cpuHours": 200, "maxGpus": 4},
                "carol": {"uid": 2003, "sshKeys": [self.new_key("carol")], "admin": True},
                "dana": {"uid": 2010, "sshKeys": [self.new_key("dana")]},
            },
            mail={
                "relay": "smtp://example.com",
                "sender": "slurm@example.com",
                "alertsTo": "ops@example.com",
            },
            alertWebhook="https://example.com/MARKER-hook",
            smtpPassword="MARKER-smtp",
            containers={
                "pytorch": {"image": "nvcr.io/private/pytorch:1", "users": ["ubuntu", "alice"]},
                "common": {"image": "nvcr.io/private/pytorch:1"},
            },
            ngcApiKey=self.ngc_key,
            software=SOFTWARE,
            validation={"timeLimit": "20s", "queueWait": "10s"},
            # So that a fault stays until the test mends it. The tests of healing turn it on.
            healing={"enabled": False},
            bootTimeout="45s",
            drainTimeout="3s",
        )

    def new_key(self, name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        return (self.folder / f"{name}.pub").read_text().strip()

    def edit(self, **keys):
        self.config |= {f"oci-slurm:{key}": value for key, value in keys.items()}

    def setting(self, key):
        return self.config[f"oci-slurm:{key}"]

    def cli(self, *arguments, code=0):
        return self._call([COMMAND, *arguments], code)

    def _call(self, arguments, code, stdin=""):
        """Standard output alone when it succeeds; with the errors when it is meant to fail."""
        done = subprocess.run(
            list(map(str, arguments)),
            cwd=ROOT,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=1200,
            check=False,
        )
        assert code in (None, done.returncode), f"{arguments}:\n{done.stdout[-6000:]}\n{done.stderr[-2000:]}"
        return done.stdout + done.stderr if code else done.stdout

    def stack_file(self, **once):
        config = copy.deepcopy(self.config) | {f"oci-slurm:{key}": value for key, value in once.items()}
        path = self.folder / "Pulumi.test.yaml"
        path.write_text(yaml.safe_dump({"config": config}))
        return path

    def up(self, *pulumi, code=0, **once):
        """Keyword arguments are edits for this run only."""
        return self.cli("lab", "up", self.stack_file(**once), "--", *pulumi, code=code)

    def start_up(self, **once):
        command = [COMMAND, "lab", "up", self.stack_file(**once)]
        return subprocess.Popen(
            command, cwd=ROOT, env=self.env, stdout=subprocess.PIPE, text=True, start_new_session=True
        )

    def kill(self, started, after_seconds=0.5):
        kill_up(Lab(self.root, Lab.from_environment().cache), started, after_seconds)

    def command(self, *words):
        return [COMMAND, "lab", "run", "--", *words]

    def run(self, *command, code=0):
        return self.cli("lab", "run", "--", *command, code=code)

    def ssh(self, script, code=0, stdin=""):
        """`lab ssh`, without starting Python each time."""
        lab = Lab(self.root, Lab.from_environment().cache)
        return self._call(sandbox.inside(lab, [*control.bastion_login(lab), script]), code, stdin)

    def on(self, node, script, code=0):
        return self.ssh(f"ssh {node} bash -s", code, stdin=script)

    def login(self, key, user, script, code=0, host=0):
        """As someone with nothing but a key and the bastion's address, or with `host=1` a login node's."""
        lab = Lab(self.root, Lab.from_environment().cache)
        options = [
            "-oBatchMode=yes",
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
            "-oLogLevel=ERROR",
        ]
        target = f"{user}@{self.resources('PublicIp')[host]['ipAddress']}"
        command = ["ssh", "-F/dev/null", *options, "-i", self.folder / key, target, script]
        return self._call(sandbox.inside(lab, command), code)

    def fault(self, node, kind):
        self.cli("lab", "fault", node, kind)

    def give_up(self, node):
        """As after SlurmdTimeout. Slurm takes in a node's last answer up to a second late, and ends DOWN."""
        self.ssh(f"sleep 3; scontrol update NodeName={node} State=DOWN Reason='Not responding'")

    def validate(self, code=0):
        return self.run("oci-slurm", "validate", code=code)

    def resources(self, kind):
        cloud = json.loads((self.root / "cloud.json").read_text())
        return [resource for resource in cloud.values() if resource["kind"] == kind]

    def instances(self):
        return {found["createVnicDetails"]["hostnameLabel"]: found for found in self.resources("Instance")}

    def states(self):
        lines = self.ssh("sinfo --Node --noheader --format='%N %T'", code=None).splitlines()
        return dict(line.split() for line in lines)

    def drained(self):
        lines = self.ssh("sinfo -R --Node --noheader --format='%N %200E'").splitlines()
        return dict(line.strip().split(None, 1) for line in lines)

    def lives(self, *nodes):
        """Changes if a node is replaced, reimaged or rebooted."""
        boots = self.ssh(f"pdsh -S -w {','.join(nodes)} cat /proc/sys/kernel/random/boot_id")
        return sorted(boots.splitlines()), [self.instances()[node]["bootVolumeId"] for node in nodes]

    def start_job(self, node, options=""):
        submit = f"sbatch --parsable -w {node} {options} --gres=gpu:1 -o /dev/null --wrap 'sleep 3000'"
        job = self.ssh(submit).strip()
        self.wait_until(lambda: self.job_state(job) == "RUNNING")
        # Slurm says so already while the node is being checked, before the job has a process.
        self.wait_until(lambda: self.on(node, rf"sudo pgrep -f 'slurmstepd: \[{job}[.]batch'", code=None))
        return job

    def job_state(self, job):
        return self.ssh(f"squeue --noheader --states=all --format=%T --jobs={job}").strip()

    def heal(self, spares=0, **settings):
        """Turns the healer on. It would otherwise wait two minutes, in case the `up` is still going."""
        self.edit(healing=settings)
        self.setting("nodeGroups")["gpu"]["spares"] = spares
        self.up()
        self.ssh("sudo rm -r /var/lib/oci-slurm/timeline")

    def incidents(self):
        return json.loads(self.ssh(f"sudo cat {STATE}/incidents.json"))["incidents"]

    def job_nodes(self, job, restarts=0, seconds=240):
        """Waits until the job runs after that many restarts."""
        shown = f"squeue -h -t running -j {job} -O RestartCnt"
        self.wait_until(lambda: self.ssh(shown).strip() == str(restarts), seconds)
        return self.ssh(f"scontrol show hostnames $(squeue -h -j {job} -o %N)").split()

    def wait_until(self, condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(1)

    def wait_until_idle(self):
        self.wait_until(lambda: set(self.states().values()) == {"idle"})

    def traces(self):
        """All that this lab could leave on this machine. Another one may run beside it."""
        processes, loop_devices = set(), set()
        for found, files in (
            (processes, Path("/proc").glob("[0-9]*/mountinfo")),
            (loop_devices, Path("/sys/block").glob("loop*/loop/backing_file")),
        ):
            for file in files:
                with contextlib.suppress(OSError):
                    found |= {file} if str(self.root) in file.read_text() else set()
        return {
            "processes": processes,
            "named namespaces": set(Path("/run/netns").glob("*")),
            "mounts": set(Path("/proc/mounts").read_text().splitlines()),
            "loop devices": loop_devices,
            "cgroups": set(filter(Path.exists, Lab(self.root, Lab.from_environment().cache).cgroups)),
            "links": set(Path("/sys/class/net").iterdir()),
            "files": set(self.folder.glob("lab")),
        }


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.lab)


@contextlib.contextmanager
def new_cluster(may_skip=True):
    """Not yet deployed. Its lab is removed afterwards."""
    if obstacle := machine.obstacle():
        (pytest.skip if may_skip and not os.environ.get("CI") else pytest.fail)(obstacle)
    # Not /tmp, which may be in memory.
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="oci-slurm-test-", dir="/var/tmp")))
    try:
        yield cluster
    finally:
        if os.environ.get("OCI_SLURM_KEEP_LAB"):
            print(f"\nkept: OCI_SLURM_LAB_DIR={cluster.root}")
        else:
            cluster.cli("lab", "down")
            shutil.rmtree(cluster.folder)


@pytest.fixture(scope="session")
def lab():
    with new_cluster() as cluster:
        team = {"gid": 3001, "members": ["alice", "dana"]}
        cluster.edit(groups={"team": team}, qos={"preemptible": {"graceTime": "5s"}})
        yield cluster


@pytest.fixture(scope="session")
def first_deploy(lab):
    """A first deploy that fails twice before it succeeds: what it printed and left each time."""
    seen = {"bad key": lab.up(code=1, ngcApiKey="nvapi-MARKER-expired"), "hosts": list(lab.instances())}
    lab.fault("gpu-1", "slow-link")
    seen["slow"] = lab.up(code=1)
    seen["states"] = lab.states()
    seen["status"] = lab.run("oci-slurm", "status", code=1)
    seen["ssh"] = lab.run("oci-slurm", "ssh", "--", "whoami")
    seen["validate"] = lab.validate(code=1)
    seen["report"] = lab.run("oci-slurm", "report", "--output", lab.folder / "report.html")
    lab.fault("gpu-1", "none")
    seen["good"] = lab.up()
    return seen


@pytest.fixture
def cluster(lab, first_deploy):
    lab.wait_until_idle()
    yield lab
    if lab.instances():
        lab.ssh("squeue --noheader --format=%F | xargs -r scancel", code=None)


@pytest.fixture(scope="session")
def growth(lab, first_deploy):
    """Two nodes become four, one of them faulty, while a job runs."""
    daemons = "systemctl show --property=InvocationID,ExecReload slurmd munge ssh"
    slurmd = f"pdsh -w gpu-0,gpu-1 '{daemons}; cksum /var/log/dpkg.log' | sort"
    seen = {"job": lab.start_job("gpu-0"), "before": (lab.lives("gpu-0", "gpu-1"), lab.ssh(slurmd))}
    lab.setting("nodeGroups")["gpu"]["count"] = 4
    lab.fault("gpu-3", "slow-link")
    seen["faulty"] = lab.up(code=1)
    seen["drained"] = lab.drained()
    lab.fault("gpu-3", "none")
    seen["good"] = lab.up()
    seen["after"] = (lab.lives("gpu-0", "gpu-1"), lab.ssh(slurmd))
    seen["job state"] = lab.job_state(seen["job"])
    lab.ssh("scancel --me")
    return seen


@pytest.fixture
def four_nodes(growth, cluster):
    return cluster
