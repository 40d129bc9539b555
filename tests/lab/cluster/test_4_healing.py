"""No test here gives a command that mends anything."""

import json

import pytest
from lab.cluster.researchers import Person

COUNT = (
    "echo from $(cat n || echo 0); srun sh -c 'while sleep 1; do [ $SLURM_PROCID = 1 ] || echo x >n; done'"
)
NODES = [f"gpu-{index}" for index in range(4)]


@pytest.fixture(scope="module")
def healing(growth, lab):
    lab.heal(spares=1, patience="40s")
    yield
    lab.heal(enabled=False)


@pytest.fixture
def cluster(healing, lab):
    lab.wait_until(lambda: sorted(lab.states().values()) == ["idle", "idle", "idle", "reserved"], 60)
    yield lab
    lab.ssh("squeue --noheader --user=alice,carol,dana --format=%F | xargs -r scancel")
    print(lab.ssh("sudo journalctl -u oci-slurm-healer -o short-precise | tail -n 60"))


@pytest.fixture
def forgetful(cluster):
    """So that one test's incidents do not count against a node in the next."""
    yield cluster
    cluster.ssh("squeue --noheader --user=alice,carol,dana --format=%F | xargs -r scancel")
    for node in NODES:
        cluster.fault(node, "none")
    cluster.wait_until(
        lambda: all(e["phase"] in ("mended", "retired", "left") for e in cluster.incidents()), 400
    )
    if drained := cluster.drained():
        cluster.run("oci-slurm", "reboot", *drained)
    journal = "/export/cluster/.oci-slurm/state/incidents.json"
    cluster.ssh(f"sudo rm {journal}")
    # It also has the hosts' serial numbers, which the healer must note again while they answer.
    cluster.wait_until(lambda: "serial" in cluster.ssh(f"sudo cat {journal}", code=None))


def submit(cluster, user, options, script="sleep 3000"):
    job = f"sbatch --parsable -t 20 {options} <<'END'\n#!/bin/sh\n{script}\nEND"
    return cluster.login(user, user, job).strip()


def phase(cluster):
    return [each["phase"] for each in cluster.incidents()][-1:]


def test_a_job_that_an_xid_breaks_moves_to_the_spare_first_and_its_node_comes_back_tested(forgetful):
    cluster = forgetful
    cluster.login("dana", "dana", "rm -f n healed.out")
    job = submit(cluster, "dana", "-N3 --gpus-per-node=8 -o healed.out", COUNT)
    nodes = cluster.job_nodes(job)
    behind = submit(cluster, "carol", "--qos=interactive --gpus=8 -o /dev/null")
    cluster.fault(nodes[0], "xid")

    assert set(cluster.job_nodes(job, restarts=1, seconds=60)) == set(NODES) - {nodes[0]}
    assert cluster.job_state(behind) == "PENDING"
    status = json.loads(cluster.run("oci-slurm", "status", "--json"))
    assert f"Requeued job {job} of dana" in status["healing"]["incidents"][-1]
    cluster.wait_until(lambda: "from x" in Person(cluster, "dana").run("cat healed.out"), 30)
    output = Person(cluster, "dana").run("cat healed.out")
    assert output.index("from 0") < output.index(f"oci-slurm: {nodes[0]} failed") < output.index("from x")
    assert "Xid 119" in cluster.ssh(f"scontrol show job {job} | grep AdminComment; scancel {job} {behind}")

    cluster.wait_until(lambda: phase(cluster) == ["mended"])
    assert cluster.incidents()[-1]["repairs"] == ["reset"]
    assert (
        json.loads(cluster.run("oci-slurm", "status", "--json"))["verdict"]["nodes"][nodes[0]]["status"]
        == "passed"
    )
    cluster.ssh("sudo oci-slurm-host alerts; sudo oci-slurm-host alerts")
    mail = (cluster.root / "logs/mailbox.log").read_text()
    assert "Back in service after" in mail and f"{nodes[0]} is out of service: oci-slurm healing" not in mail


@pytest.mark.long
def test_only_the_job_on_the_broken_gpu_is_requeued_and_the_node_waits_for_the_others(forgetful):
    cluster = forgetful
    node = next(name for name, state in cluster.states().items() if state == "idle")
    broken = submit(cluster, "alice", f"-w {node} --gpus=1 -o /dev/null")
    cluster.job_nodes(broken)
    beside = submit(cluster, "dana", f"-w {node} --gpus=1 -o /dev/null")
    cluster.job_nodes(beside)
    life = cluster.lives(node)
    cluster.fault(node, "xid-79")
    cluster.wait_until(lambda: cluster.job_state(broken) == "PENDING", 60)
    cluster.wait_until(lambda: "its jobs" in cluster.incidents()[-1]["note"], 30)
    assert cluster.job_nodes(beside) == [node] and cluster.lives(node) == life
    mailbox = cluster.root / "logs/mailbox.log"
    cluster.wait_until(lambda: f"A node failed under job {broken}" in mailbox.read_text(), 30)

    cluster.ssh(f"scancel {beside}")
    cluster.wait_until(lambda: phase(cluster) == ["repairing"], 30)
    cluster.ssh("sudo systemctl kill --signal=KILL oci-slurm-healer")
    cluster.wait_until(lambda: phase(cluster) == ["mended"])
    assert cluster.incidents()[-1]["repairs"] == ["reboot"] and cluster.lives(node) != life


@pytest.mark.long
def test_a_job_that_crashed_first_is_requeued_with_its_dependant_and_one_that_may_not_be_runs_on(forgetful):
    cluster = forgetful
    crash = '[ -z "$SLURM_RESTART_COUNT" ] || exit 0; until [ -e crash ]; do sleep 0.1; done; exit 1'
    cluster.login("dana", "dana", "rm -f crash link chain.out")
    job = submit(cluster, "dana", "--gpus=8 -o /dev/null", crash)
    after = submit(cluster, "dana", f"--dependency=afterok:{job} -o /dev/null", "true")
    (node,) = cluster.job_nodes(job)
    cluster.login("dana", "dana", "touch crash")
    cluster.wait_until(lambda: "Never" in cluster.ssh(f"squeue -j {after} -o %r"), 20)
    cluster.fault(node, "xid")
    cluster.wait_until(lambda: cluster.job_state(after) == "COMPLETED", 120)

    chain = submit(
        cluster, "dana", f"-J chain -x {node} --gpus=8 -o chain.out", crash.replace("crash", "link")
    )
    (host,) = cluster.job_nodes(chain)
    link = submit(cluster, "dana", f"-J chain -x {host} --dependency=singleton -o /dev/null")
    cluster.login("dana", "dana", "touch link")
    cluster.job_nodes(link)
    cluster.fault(host, "xid")
    cluster.wait_until(lambda: "has taken over" in cluster.login("dana", "dana", "cat chain.out"), 60)
    cluster.ssh(f"scancel {link}")
    cluster.wait_until(lambda: {each["phase"] for each in cluster.incidents()} == {"mended"})

    precious = submit(cluster, "dana", f"-x {node},{host} --no-requeue --gpus=8 -o /dev/null")
    (other,) = cluster.job_nodes(precious)
    cluster.fault(other, "xid")
    cluster.wait_until(lambda: "left as it is" in cluster.ssh(f"scontrol show job {precious}"), 60)
    assert cluster.job_state(precious) == "RUNNING"


@pytest.mark.long
def test_a_lost_host_gives_up_its_job_and_is_retired_with_a_ticket(forgetful):
    cluster = forgetful
    job = submit(cluster, "dana", "-N2 --gpus-per-node=8 -o /dev/null", COUNT)
    node = cluster.job_nodes(job)[0]
    cluster.fault(node, "power-off")
    assert node not in cluster.job_nodes(job, restarts=1, seconds=120)
    cluster.wait_until(lambda: phase(cluster) == ["retired"], 120)
    instance = cluster.instances()[node]["id"]
    assert json.loads(cluster.run("oci-slurm", "status", "--json", code=None))["healing"]["toReplace"] == {
        node: instance
    }
    ticket = cluster.ssh("sudo sh -c 'cat /export/cluster/.oci-slurm/state/tickets/*'")
    assert instance in ticket and "serial number: LAB" in ticket and "does not answer" in ticket

    cluster.ssh(f"scancel {job}")
    cluster.fault(node, "none")
    cluster.wait_until(lambda: "slurmd" in cluster.ssh(f"ssh {node} sudo pgrep -l slurmd", code=None), 120)
    cluster.validate(code=1)
    assert "retired" in cluster.drained()[node]
    cluster.run("oci-slurm", "validate", node)
    assert cluster.drained() == {}


@pytest.mark.long
def test_a_preemptible_job_uses_the_spare_and_gives_way_to_a_requeued_one(forgetful):
    cluster = forgetful
    job = submit(cluster, "dana", "-N3 --gpus-per-node=8 -o /dev/null")
    nodes = cluster.job_nodes(job)
    ordinary = submit(cluster, "carol", "--gpus=8 -o /dev/null")
    cheap = submit(cluster, "dana", "--qos=preemptible --gpus=8 -o /dev/null")
    (spare,) = cluster.job_nodes(cheap, seconds=90)
    assert cluster.job_state(ordinary) == "PENDING"
    cluster.fault(nodes[1], "xid")
    assert spare in cluster.job_nodes(job, restarts=1, seconds=120)
    assert cluster.job_state(cheap) == "PENDING"


@pytest.mark.long
def test_when_many_nodes_fail_together_nothing_is_touched_and_a_person_is_asked(forgetful):
    cluster = forgetful
    life = cluster.lives(*NODES)
    for node in NODES[:3]:
        (cluster.root / "faults" / node).write_text("xid-79\n")
    cluster.wait_until(lambda: "healer has stopped" in cluster.run("oci-slurm", "status", code=None), 30)
    cluster.wait_until(lambda: all("a person" in each["note"] for each in cluster.incidents()), 30)
    assert cluster.lives(*NODES) == life
    cluster.run("oci-slurm", "reboot", *NODES[:3])
