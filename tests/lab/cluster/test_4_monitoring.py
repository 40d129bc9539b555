"""Monitoring on the real Prometheus and node exporter. The GPUs' readings are simulated."""

import csv
import json
import re
import shlex
import time

import pytest
from playwright.sync_api import expect

from benchmarks.browser import new_page
from oci_slurm.scripts.contract.monitoring import launch_time
from oci_slurm.scripts.layout import SECRETS

QUICK = {"interval": "2s", "idleAfter": "10s"}
HOSTILE = "<img src=x onerror=alert(1)>\n|</script>"
# It takes the flags and the file of counters that DCGM's exporter takes, and refuses any other.
DCGM_EXPORTER = """#!/bin/bash
set -e
for word; do case ${word%%=*} in
    --address) address=${word#*=} ;;
    --web-config-file) web=${word#*=} ;;
    --collectors) counters=${word#*=} ;;
    --collect-interval | --hpc-job-mapping-dir) ;;
    *) exit 1 ;;
esac; done
mkdir -p /run/dcgm
awk -F, '!/^#/ { if (NF != 3) exit 1; print $1 "{gpu=\\"0\\"} 1" }' "$counters" >/run/dcgm/dcgm.prom
exec /usr/local/sbin/oci-slurm-node-exporter --web.listen-address="$address" --web.config.file="$web" \\
    --collector.disable-defaults --collector.textfile --collector.textfile.directory=/run/dcgm
"""


@pytest.fixture(scope="module")
def watched(lab, first_deploy):
    before = dict(lab.config)
    lab.edit(
        monitoring=QUICK | {"remoteWrite": "https://example.com/write"}, remoteWritePassword="MARKER-token"
    )
    lab.edit(heartbeatUrl="https://example.com/MARKER-beat")
    lab.up()
    yield
    lab.config = before
    lab.up()


@pytest.fixture
def cluster(watched, cluster):
    yield cluster
    for node in cluster.states():
        (cluster.root / "faults" / node).unlink(missing_ok=True)


def query(cluster, expression):
    login = f"--user oci-slurm:$(sudo cat {SECRETS}/monitoring-password)"
    asked = (
        f"curl -sf {login} localhost:293/api/v1/query --data-urlencode {shlex.quote(f'query={expression}')}"
    )
    return json.loads(cluster.ssh(asked, code=None) or "{}").get("data", {}).get("result")


def targets(cluster):
    return {each["metric"]["instance"] for each in query(cluster, 'up{job="node"} == 1') or ()}


def submit(cluster, user, options, use=None, seconds=3000):
    program = f"srun env {f'LAB_GPU_USE={use}' if use else ''} sleep {seconds}"
    return cluster.login(
        user, user, f"sbatch --parsable -t 20 -o /dev/null {options} --wrap '{program}'"
    ).strip()


def concerns(cluster):
    return {
        each["key"]
        for each in json.loads(cluster.ssh("sudo cat /var/lib/oci-slurm/concerns.json"))["present"]
    }


def test_a_busy_job_an_idle_job_and_a_fault_show_on_the_first_screen_and_alert_once(cluster):
    box = cluster.root / "logs/mailbox.log"
    before = len(box.read_text())
    busy = submit(cluster, "dana", "-w gpu-0 --gres=gpu:8", use=95)
    idle = submit(cluster, "alice", f"-w gpu-1 --gres=gpu:2 -J {shlex.quote(HOSTILE)}")
    cluster.fault("gpu-0", "hot-gpu")
    cluster.fault("gpu-1", "rdma-errors")
    cluster.wait_until(lambda: concerns(cluster) >= {"hot gpu-0", "rdma gpu-1", f"idle {idle}"})
    assert f"idle {busy}" not in concerns(cluster)

    cluster.run("oci-slurm", "dashboard", "--out", file := cluster.folder / "dashboard.html")
    with new_page() as page:
        page.goto(file.as_uri())
        for part, words in {
            f"#job-{busy}": "% busy",
            f"#job-{idle}": "0% idle",
            '#concerns tr:has-text("GPU 7 is")': f"{busy} of dana",
            ".simulated": "Simulated",
        }.items():
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
            expect(page.locator(part)).to_contain_text(words)
        assert page.locator(f"#job-{idle} .name").text_content() == HOSTILE
        page.click(f"#job-{busy} a")
        expect(page.locator("dialog .legendtext").first).to_have_text("gpu-0 GPU 0", timeout=60_000)

    cluster.ssh("sudo systemctl start oci-slurm@alerts; sudo systemctl start oci-slurm@alerts")
    sent = box.read_text()[before:]
    for alert in ("On gpu-0, GPU 7 is", "RDMA errors are rising on gpu-1", f"Job {idle} of alice has left 2"):
        assert len([line for line in sent.splitlines() if line.startswith("webhook") and alert in line]) == 1
    assert "heartbeat" in sent and "authorization Bearer MARKER-token" in sent

    assert "Advice:    GPU 7 of gpu-0 is slow" in cluster.login("dana", "dana", f"job-report {busy}")
    assert "Its GPUs did almost nothing" in cluster.login("carol", "carol", f"job-report {idle}")
    assert f"no job {busy} of yours" in cluster.login("alice", "alice", f"job-report {busy}", code=1)
    look = "curl -so /dev/null -w '%{http_code} '"
    tries = (
        f"{look} localhost:293/api/v1/status/config; {look} localhost:291/metrics; {look} gpu-0:291/metrics"
    )
    tries += "; ls {/run,/etc,/var/lib}/oci-slurm-metrics 2>&1 | grep -c denied"
    assert cluster.login("alice", "alice", tries) == "401 401 401 3\n"


@pytest.mark.long
def test_a_report_outlasts_the_metrics_and_each_query_for_grafana_has_an_answer(cluster):
    job = submit(cluster, "dana", "-w gpu-1 --gres=gpu:2", use=80, seconds=25)
    panels = json.loads(cluster.cli("dashboard", "--grafana"))["panels"]
    unanswered = {re.sub(r"\$(node|job)", ".*", panel["targets"][0]["expr"]) for panel in panels}
    cluster.ssh("scontrol update NodeName=gpu-0 State=DRAIN Reason=mine")
    for _ in range(10):
        unanswered = {each for each in unanswered if not query(cluster, each)}
        time.sleep(2 * bool(unanswered))
    cluster.ssh("scontrol update NodeName=gpu-0 State=RESUME")
    assert unanswered == set()
    stored = "import sqlite3; jobs = sqlite3.connect('/var/lib/oci-slurm-metrics/jobs.db')"
    stored += "; print(*jobs.execute('SELECT job FROM runs'))"
    cluster.wait_until(lambda: f"'{job}'" in cluster.ssh("sudo python3", stdin=stored))
    wipe = "find /var/lib/oci-slurm-metrics/prometheus -mindepth 1 -delete"
    cluster.ssh(
        f"sudo sh -c 'systemctl stop oci-slurm-prometheus && {wipe}; systemctl start oci-slurm-prometheus'"
    )
    report = cluster.login("dana", "dana", f"srun -t1 job-report {job}")
    assert re.search(r"completed\n.*\nGPUs: +2 asked for, (6\d|7\d|80)% busy", report), report


@pytest.mark.long
def test_an_array_a_crowd_of_reports_and_a_job_that_takes_every_cpu(cluster):
    array = submit(cluster, "dana", "--array=0-3%1 -w gpu-0")
    cpus = cluster.ssh("sinfo -h -n gpu-1 -o %c").strip()
    hog = submit(cluster, "dana", f"-w gpu-1 -c {cpus}")
    ask = "job-report {} 2>&1; true".format
    cluster.wait_until(lambda: "block 8 GPUs" in cluster.login("dana", "dana", ask(hog)))
    assert f"job-report {array}_0" in cluster.login("dana", "dana", ask(array))
    assert "has not started" in cluster.login("dana", "dana", ask(f"{array}_3"))
    crowd = f"seq 40 | xargs -P40 -I. job-report {array}_0 | grep -c ^Advice"
    assert cluster.login("dana", "dana", crowd) == "40\n"
    assert "jobs took their CPUs or memory" in cluster.run("oci-slurm", "usage")
    cluster.run("oci-slurm", "dashboard", "--out", file := cluster.folder / "dashboard.html")
    assert "8 blocked: jobs took" in file.read_text()


@pytest.mark.long
def test_a_job_that_is_requeued_onto_other_gpus_of_its_node_has_only_those(cluster):
    def gpus_of(job):
        return {each["metric"]["gpu"] for each in query(cluster, f'DCGM_FI_DEV_GPU_UTIL{{hpc_job="{job}"}}')}

    first, job = (submit(cluster, "dana", "-w gpu-0 --gres=gpu:2", use=90) for _ in range(2))
    cluster.wait_until(lambda: len(gpus_of(job)) == 2)
    before = gpus_of(job)
    cluster.ssh(f"scancel {first}; scontrol requeue {job}")
    cluster.wait_until(lambda: cluster.job_state(job) == "PENDING")
    cluster.ssh(f"scontrol update JobId={job} StartTime=now")
    cluster.wait_until(lambda: gpus_of(job) - before)
    assert gpus_of(job).isdisjoint(before)


@pytest.mark.long
def test_broken_monitoring_is_told_and_stops_no_job_and_no_edit(cluster):
    cluster.on("gpu-0", "sudo systemctl stop oci-slurm-node-exporter")
    cluster.on("gpu-1", "sudo systemctl stop oci-slurm-collector")
    free = int(cluster.ssh("df -B1 --output=avail /export/cluster").split()[-1])
    cluster.ssh(f"sudo fallocate -l {free * 8 // 10} /export/cluster/filler")
    told = {"exporter gpu-0", "exporter gpu-1", "filling lab-bastion /export/cluster"}
    cluster.wait_until(lambda: concerns(cluster) >= told)
    cluster.ssh(f"sudo fallocate -l {free * 15 // 100} /export/cluster/filler2")
    assert "#a-disk-is-full" in cluster.run("oci-slurm", "status", code=1)
    cluster.ssh("sudo rm /export/cluster/filler*; sudo systemctl stop oci-slurm-prometheus")
    cluster.wait_until(lambda: "prometheus" in concerns(cluster))
    assert "No metrics are being stored" in cluster.run("oci-slurm", "status")
    cluster.run("oci-slurm", "dashboard", "--out", file := cluster.folder / "dashboard.html")
    assert "GPU use is not shown" in file.read_text()
    cluster.ssh("srun -N2 --gres=gpu:8 true")

    cluster.up(monitoring={"enabled": False})
    running = "pdsh -w localhost,gpu-0,gpu-1 pgrep -fa '[o]ci-slurm-(node-exp|prom|host.collect)'"
    cluster.wait_until(lambda: not cluster.ssh(running, code=None) and not concerns(cluster))
    cluster.ssh("ssh gpu-1 sudo install /dev/stdin /usr/bin/dcgm-exporter", stdin=DCGM_EXPORTER)
    cluster.up()
    cluster.wait_until(lambda: targets(cluster) == set(cluster.instances()))
    cluster.wait_until(lambda: query(cluster, 'DCGM_FI_DEV_PCIE_REPLAY_COUNTER{instance="gpu-1"}'))
    assert cluster.drained() == {}


@pytest.mark.long
def test_the_hours_add_up_across_scaling_a_repair_and_a_restarted_and_a_replaced_bastion(cluster):
    """The test's own timeline: the cloud's launches and terminations, and the times that it notes itself."""

    def stamp(at):
        return time.strftime("%FT%T", time.gmtime(at))

    group, since = cluster.setting("nodeGroups")["gpu"], int(time.time())
    fixed, extra = group["count"], f"gpu-{group['count']}"
    job = cluster.ssh(
        "sbatch --parsable -w gpu-0 --gres=gpu:6 -o /dev/null --wrap 'env LAB_GPU_USE=50 sleep 3000'"
    )
    cluster.wait_until(lambda: cluster.job_state(job.strip()) == "RUNNING")
    started = time.time()
    group["count"] += 1
    cluster.up()
    launched = launch_time(cluster.instances()[extra]["timeCreated"])
    cluster.wait_until(lambda: extra in targets(cluster))

    cluster.fault("gpu-1", "power-brake")
    cluster.on("gpu-1", "sudo oci-slurm-host health --slurm --wait 0", code=1)
    broke = time.time()
    time.sleep(30)
    cluster.fault("gpu-1", "none")
    cluster.on("gpu-1", "sudo oci-slurm-host health --slurm")
    cluster.ssh("sudo oci-slurm-host reconcile")
    repair = time.time() - broke

    cluster.cli("lab", "restart", "lab-bastion")
    cluster.wait_until(lambda: extra in targets(cluster))
    cluster.run("oci-slurm", "replace", "bastion", "--yes")
    cluster.wait_until(lambda: targets(cluster) == set(cluster.instances()))
    assert query(cluster, f"DCGM_FI_DEV_GPU_UTIL @ {int(broke)}")
    group["count"] -= 1
    with cluster.start_up() as shrinking:
        cluster.wait_until(lambda: extra not in cluster.instances(), 600)
        ended = time.time()
        assert shrinking.stdout.read() and shrinking.wait() == 0
    cluster.wait_until(lambda: targets(cluster) == set(cluster.instances()))
    time.sleep(max(0, ended + 65 - time.time()))

    period = ("--since", stamp(since), "--until", stamp(until := int(time.time())))
    used = json.loads(cluster.run("oci-slurm", "usage", "--json", *period))
    seconds = {key: value * 3600 for key, value in (used["gpuHours"] | used["whyUnavailable"]).items()}
    print(seconds, used["usedGpuHours"] / used["measuredGpuHours"])
    assert seconds["billed"] == pytest.approx(8 * (fixed * (until - since) + ended - launched), rel=0.02)
    assert seconds["allocated"] == pytest.approx(6 * (until - started), rel=0.02)
    assert seconds["billed"] == pytest.approx(sum(seconds[k] for k in ("allocated", "idle", "unavailable")))
    assert seconds["faults and repairs"] == pytest.approx(8 * repair, abs=8 * 8)
    assert {
        "launch, set-up and tests",
        "bastion or controller down",
        "being removed or replaced",
    } <= seconds.keys()
    assert used["usedGpuHours"] / used["measuredGpuHours"] == pytest.approx(0.5, abs=0.1)
    rows = list(csv.DictReader(cluster.run("oci-slurm", "usage", "--csv", *period).splitlines()))
    assert float(rows[0]["gpu_hours"]) == pytest.approx(used["gpuHours"]["billed"], abs=0.001)
