"""What must hold after every step of the walk, on a cluster whose jobs never stop."""

import json
import re
import time
from pathlib import Path

from oci_slurm.scripts.slurm import PLACEHOLDER

LEDGER = "/nfs/cluster/walk"
CONTROLLER_LOG = "/var/log/slurm/slurmctld.log"
DISTURBED = ("terminated", "replaced", "reimaged", "rebooted", "setUpAgain", "added")


def start_jobs(cluster):
    for name in ("job.sh", "feed.sh"):
        text = Path(__file__).with_name(name).read_text()
        cluster.ssh(f"mkdir -p -m 777 {LEDGER}; install /dev/stdin {LEDGER}/{name}", stdin=text)
    files = " ".join(f"{LEDGER}/{name}" for name in ("started", "submitted", "done", "broken"))
    heirlooms = "/home/alice/heirloom /nfs/cluster/heirloom /nfs/scratch/heirloom"
    cluster.ssh(f"sudo -u alice sh -c 'touch {files}; echo kept | tee {heirlooms}'")
    keep_feeding(cluster)


def keep_feeding(cluster):
    start = "sudo systemd-run --quiet --collect --unit=walk --uid=alice -p WorkingDirectory=/home/alice"
    cluster.ssh(f"systemctl is-active --quiet walk || {start} {LEDGER}/feed.sh")


def ledger(cluster, name):
    return [line.split() for line in cluster.ssh(f"cat {LEDGER}/{name}").splitlines()]


def logs_of_nodes(cluster, complaints):
    """A replay has other timing, so this may be the only evidence of a race."""
    read = "sudo tail -n 200 /var/log/slurm/slurmd.log; sudo journalctl --no-pager -n 30 -u slurmd -u munge"
    nodes = sorted(set(re.findall(r"^job \d+ on ([\w-]+):", complaints, re.MULTILINE)))
    return "".join(f"\n{node}:\n{cluster.on(node, read, None)}" for node in nodes)


def no_job_is_lost(cluster, excused):
    """A killed job shows as one that is gone, or that started again. Returns how many are done."""
    submitted = {job for (job,) in ledger(cluster, "submitted")}
    queue = dict(line.split(None, 1) for line in cluster.ssh("squeue -h -u alice -o '%i %T %r'").splitlines())
    done = {job for (job,) in ledger(cluster, "done")}
    broken = cluster.ssh(f"cat {LEDGER}/broken")
    assert not broken, broken + logs_of_nodes(cluster, broken)
    assert not submitted - queue.keys() - done, f"jobs are gone: {sorted(submitted - queue.keys() - done)}"
    stuck = {job: why for job, why in queue.items() if re.search(r"(?i)held|BadConstraints|SUSPENDED", why)}
    assert not stuck, f"jobs will never run: {stuck}"
    restarted = {job for job, restarts, _ in ledger(cluster, "started") if restarts != "0"} - excused
    assert not restarted, f"jobs were killed and requeued: {sorted(restarted)}"
    assert queue, "the cluster has no job"
    return len(done)


def no_file_is_lost(cluster, has_scratch):
    folders = ["/home/alice", "/nfs/cluster", *["/nfs/scratch"] * has_scratch]
    assert cluster.ssh(f"sudo cat {' '.join(f'{folder}/heirloom' for folder in folders)}") == "kept\n" * len(
        folders
    )


def is_as_the_file_says(cluster, nodes, users, drained_by_admin):
    """A node that has just restarted gets its health check at once, and not within Slurm's two minutes."""
    assert set(cluster.instances()) == {"lab-bastion", *nodes}
    deadline = time.monotonic() + 100
    while True:
        drained, states = (
            {name: text for name, text in each.items() if not PLACEHOLDER.fullmatch(name)}
            for each in (cluster.drained(), cluster.states())
        )
        silent = [
            name for name, state in states.items() if "*" in state or "down" in state or "maint" in state
        ]
        if set(drained) == drained_by_admin and not silent and set(states) == set(nodes):
            break
        assert time.monotonic() < deadline, f"not in service: {drained}, {states}"
        for name in (name for name, reason in drained.items() if reason.startswith("oci-slurm health")):
            cluster.on(name, "sudo oci-slurm-host health --slurm", code=None)
        cluster.ssh("sleep 2; sudo oci-slurm-host reconcile")
    look = "getent group oci-slurm-admins | cut -d: -f4; ls /etc/ssh/authorized_keys.d"
    rights = cluster.ssh(
        f"pdsh -S -w localhost,{','.join(nodes)} 'echo $({look})' | cut -d: -f2-"
    ).splitlines()
    admins = ",".join(["debian", *sorted(name for name, user in users.items() if user.get("admin"))])
    logins = " ".join(sorted([*users, "debian", "oci-slurm", "oci-slurm-test"]))
    assert {line.strip() for line in rights} == {f"{admins} {logins}"}, rights


def status_is_true(cluster, nodes, drained_by_admin):
    printed = cluster.run("oci-slurm", "status", "--json", code=1 if drained_by_admin else 0)
    status = json.JSONDecoder().raw_decode(printed)[0]
    holds = {name: [hold["owner"] for hold in node["holds"]] for name, node in status["nodes"].items()}
    assert holds == {name: ["admin"] * (name in drained_by_admin) for name in nodes}
    assert status["problems"] == []
    assert all(
        node["hasCurrentPass"] for name, node in status["nodes"].items() if name not in drained_by_admin
    )


class Prediction:
    """What `review` says of an edit, to hold against what then happens."""

    def __init__(self, cluster, base):
        self.cluster, self.hosts = cluster, self._hosts(cluster)
        said = cluster.cli("review", "--json", "--base", base, "--head", cluster.stack_file(), code=None)
        self.changes = json.loads(said)["changes"]
        elastic = tuple(f"{group}-" for group in json.loads(said)["elasticGroupsDrained"])
        self.elastic = {name for name in self.hosts if name.startswith(elastic)}
        self.log_length = int(cluster.ssh(f"sudo wc -l {CONTROLLER_LOG}").split()[0])

    @staticmethod
    def _hosts(cluster):
        return {name: (found["id"], found["bootVolumeId"]) for name, found in cluster.instances().items()}

    def check(self):
        now = self._hosts(self.cluster)
        changed = {name for name in now | self.hosts if now.get(name) != self.hosts.get(name)} - self.elastic
        assert changed <= {name for fate in DISTURBED for name in self.changes[fate]}, (changed, self.changes)
        log = self.cluster.ssh(f"sudo tail -n +{self.log_length + 1} {CONTROLLER_LOG}")
        drained = set(re.findall(r"node (\S+) reason set to: oci-slurm (?:leaving|change): waiting", log))
        assert drained <= {*self.changes["drained"], *self.changes["added"], *self.elastic}, (
            drained,
            self.changes,
        )
