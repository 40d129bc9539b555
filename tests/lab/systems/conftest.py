"""Single lab hosts, with no Pulumi and no Slurm, that get the unchanged steps through the real receiver."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from oci_slurm.lab import build, machine, network, sandbox
from oci_slurm.lab.place import SERVICES, WORKSTATION, Lab, run
from oci_slurm.scripts import bundle
from oci_slurm.scripts.contract.encoding import versioned
from oci_slurm.scripts.engine.job import Job
from oci_slurm.scripts.engine.steps import inputs_from, prepare
from oci_slurm.scripts.layout import RESULT_MARK

HERE = Path(__file__).parent
NEIGHBOUR = "neighbour"
# All on the lab's own router. `dns` stands for whatever else the metadata address serves.
PORTS = {"metadata": 8171, "moved": 8172, "dns": 53, "iscsi": 3260}
LAUNCH = (
    "import json, sys; from oci_slurm.lab import hosts, place;"
    "hosts.launch(place.Lab.from_environment(), json.loads(sys.argv[1]))"
)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)


class Host:
    def __init__(self, lab, name, address):
        self.lab, self.address, self.user = lab, address, "debian"
        key = lab.key.with_suffix(".pub").read_text().strip()
        self.env = {
            "ADMIN_KEYS": (key,),
            "BASTION_ADDRESS": "172.16.0.2",
            "BASTION_NAME": "bastion",
            "BOOT_TIMEOUT": 1800,
            "CAPACITY": 64,
            "CLUSTER_RANGES": ("172.16.0.0/21", "10.224.0.0/12"),
            "HOST_NAME": name,
            "ROLES": "compute",
            "METADATA_ADDRESS": SERVICES,
            "METADATA_PORT": PORTS["metadata"],
        }
        self.files = {"users": "alice 2001\n", "keys": f"alice {key}\n"}
        instance = {
            "id": f"test.{name}",
            "shape": "VM.Standard.E5.Flex",
            "privateIp": address,
            "metadata": {"ssh_authorized_keys": key},
            "displayName": "as-launched-" + name,
            "freeformTags": {"oci-slurm-role": "bastion"},
        }
        launch = [sys.executable, "-c", LAUNCH, json.dumps(instance)]
        run(*sandbox.inside(lab, launch, workstation=False), env=os.environ | lab.environment)
        wait_until(self.boot)

    def ssh(self, command, stdin="", user=None):
        options = "BatchMode=yes StrictHostKeyChecking=no UserKnownHostsFile=/dev/null ConnectTimeout=5"
        ssh = ["ssh", "-q", "-F/dev/null", "-i", self.lab.key, *(f"-o{one}" for one in options.split())]
        line = sandbox.inside(self.lab, [*ssh, f"{user or self.user}@{self.address}", command])
        return subprocess.run(line, input=stdin, capture_output=True, text=True, timeout=600, check=False)

    def root(self, script):
        done = self.ssh("sudo bash -es", script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def library(self, script):
        return self.root(
            f"source /opt/oci-slurm/current/scripts/engine/shell/lib.sh\n{{ {script}\n}} </dev/null"
        )

    def attempt(self, *steps, **env):
        admin = {"ADMIN_USER": self.user, "ADMIN_UID": self.ssh("id --user").stdout.strip()}
        job = Job("test", prepare(" ".join(steps), inputs_from(self.files, **self.env | admin | env)), None)
        done = self.ssh(shlex.join(bundle.receiver("job")), versioned(job, bundle=bundle.files()))
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.removeprefix(RESULT_MARK))

    def steps(self, *steps, **env):
        """Returns what they report."""
        result = self.attempt(*steps, **env)
        assert not result["failure"], result["log"]
        return result["facts"]

    def boot(self):
        return self.ssh("systemctl is-system-running --wait >&2; cat /proc/sys/kernel/random/boot_id").stdout

    def restart(self, how=None):
        old = self.boot()
        how() if how else self.steps("reboot")
        wait_until(lambda: self.boot() not in ("", old))

    def reads(self, *users):
        """For each of these users on this host, which of PORTS answer."""
        probes = [
            f"setpriv --reuid={user} curl -sm5 -o/dev/null http://{SERVICES}:{port} && echo {user} {name} &"
            for user in users
            for name, port in PORTS.items()
        ]
        answers = [line.split() for line in self.root("\n".join([*probes, "wait"])).splitlines()]
        return {user: {name for who, name in answers if who == user} for user in users}

    def admits(self):
        """Who reaches a port that is not SSH's: a host in the cluster's range, or one outside it."""
        self.root(
            "systemctl is-active listener.socket ||\n"
            "systemd-run --unit=listener --socket-property=ListenStream=6818 sleep infinity"
        )
        found = set()
        for name in (NEIGHBOUR, WORKSTATION):
            probe = ["timeout", "5", "bash", "-c", f": <>/dev/tcp/{self.address}/6818"]
            line = sandbox.inside(self.lab, ["nsenter", f"--net=/run/netns/{name}", *probe])
            if subprocess.run(line, capture_output=True, check=False).returncode == 0:
                found.add(name)
        return found


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == HERE:
            item.add_marker(pytest.mark.lab)


@pytest.fixture(scope="module")
def lab():
    if obstacle := machine.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(obstacle)
    machine.install_tools()
    folder = Path(tempfile.mkdtemp(prefix="oci-slurm-test-", dir="/var/tmp"))
    lab = Lab(folder / "lab", Lab.from_environment().cache)
    try:
        sandbox.start(lab, build.ensure_image(lab))
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.key)
        enter = sandbox.inside(lab, [], workstation=False)
        network.connect(WORKSTATION, "203.0.113.7", enter)
        network.connect(NEIGHBOUR, "172.16.4.99", enter)
        # They end with the lab.
        for port in PORTS.values():
            server = [sys.executable, "-m", "http.server", "-b", SERVICES, "-d", lab.faults, str(port)]
            quiet = subprocess.DEVNULL
            subprocess.run([*enter, "setsid", "--fork", *server], stdout=quiet, stderr=quiet, check=True)
        yield lab
    finally:
        sandbox.stop(lab)
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def debian(lab):
    host = Host(lab, "deb", "172.16.4.10")
    host.steps("wait-for-boot", "firewall", "logins", "accounts", EXPECTED_OS="debian-13")
    return host


@pytest.fixture(scope="module")
def oracle(lab):
    host = Host(lab, "ol", "172.16.4.11")
    settings = f"SERVICES={SERVICES} METADATA={PORTS['metadata']} ARCH=$(uname -m)\n"
    for name in ("rpms.sh", "oracle-linux.sh"):
        done = host.ssh(f"sudo tee /root/{name}", (HERE / name).read_text())
        assert done.returncode == 0
    host.root(f"export {settings}bash /root/oracle-linux.sh </dev/null")
    host.user = "opc"
    host.restart(lambda: host.ssh("sudo systemctl reboot"))
    host.before = {"admits": host.admits(), "reads": host.reads("opc")["opc"]}
    first_contact = ("wait-for-boot", "firewall", "host-name", "logins", "accounts")
    host.env |= {"EXPECTED_OS": "oracle-linux-8", "UPDATE": True, "EXTRA_HOLDS": "site-*"}
    host.all_steps = (*first_contact, "updates")
    host.reported = host.steps(*host.all_steps)
    return host
