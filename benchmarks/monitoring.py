"""What collection costs a node, and Prometheus and the dashboard with 1,024 simulated nodes."""

import json
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from oci_slurm.scripts.layout import SECRETS, STATE

from .browser import new_page
from .deploy import Deploy
from .figures import Figure, at_most, exactly
from .stacks import environment, new_lab

_NODES, _OPENINGS = 1024, 5
_COST_SECONDS, _FILL_SECONDS = 90, 260
_LIGHT = {"modules": False, "basics": False, "conda": {"enabled": False}, "apptainer": False}
_CURL = f"curl --silent --fail --user oci-slurm:$(sudo cat {SECRETS}/monitoring-password)"


def _of_process(deploy: Deploy, host: str, unit: str, file: str) -> str:
    return deploy.bastion(f"ssh {host} 'sudo cat /proc/$(systemctl show -P MainPID oci-slurm-{unit})/{file}'")


def _ticks(deploy: Deploy, host: str, *units: str) -> int:
    """With those of the commands that they have run. A tick is a hundredth of a second."""
    return sum(int(n) for unit in units for n in _of_process(deploy, host, unit, "stat").split()[13:17])


def _peak_gb(deploy: Deploy) -> float:
    status = _of_process(deploy, "lab-bastion", "prometheus", "status")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1e6


def _count(deploy: Deploy, query: str) -> int:
    asked = (
        f"{_CURL} localhost:293/api/v1/query --data-urlencode {shlex.quote(f'query={query}')} || echo {{}}"
    )
    found = json.loads(deploy.bastion(asked)).get("data", {}).get("result")
    return int(float(found[0]["value"][1])) if found else 0


def _wait_for(deploy: Deploy, query: str, least: int) -> None:
    deadline = time.monotonic() + 600
    while _count(deploy, query) < least:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{query} has not reached {least}")
        time.sleep(3)


def _set_interval(deploy: Deploy, seconds: int) -> None:
    """Behind Pulumi's back, which would find that the nodes are not there. Prometheus restarts."""
    edit = f"""sed -i 's/"interval": [0-9]*/"interval": {seconds}/' {STATE}/payloads/monitoring.json"""
    deploy.bastion(f"sudo {edit} && sudo systemctl start oci-slurm@install-prometheus")


def _openings(deploy: Deploy) -> Iterator[Figure]:
    command = [str(Path(sys.executable).with_name("oci-slurm")), "lab", "dashboard"]
    with (
        subprocess.Popen(command, env=environment(deploy.lab), stdout=subprocess.PIPE, text=True) as server,
        new_page() as page,
    ):
        try:
            assert server.stdout
            file = deploy.lab.root.with_name("dashboard.html")
            deploy.cli("lab", "dashboard", "--out", file)
            for what, url in (
                ("live page", server.stdout.readline().split()[1]),
                ("saved file", file.as_uri()),
            ):
                shown, drawn = [], []
                for _ in range(_OPENINGS):
                    page.goto("about:blank")
                    page.goto(url)
                    page.wait_for_selector("#history .js-plotly-plot >> nth=2")
                    drawn.append(page.evaluate("performance.now()") / 1000)
                    shown.append(page.evaluate("performance.getEntriesByName('shown')[0].startTime") / 1000)
                yield at_most(
                    f"Opening the {what}, until its first screen is drawn", statistics.median(shown), 3, " s"
                )
                yield Figure("  and the plots below it", f"{statistics.median(drawn):.1f} s")
                yield exactly("  busy GPUs on its map", page.locator(".map i.busy").count(), 8 * _NODES)
                began = time.monotonic()
                page.click('.map a[href="#node=gpu-1000"]')
                page.wait_for_selector("dialog .js-plotly-plot")
                yield Figure("  a node's plots", f"{time.monotonic() - began:.1f} s")
            yield Figure("The file", f"{file.stat().st_size / 1e6:.0f} MB")
        finally:
            server.terminate()


def run() -> Iterator[Figure]:
    with new_lab(started=False) as lab:
        deploy = Deploy(lab)
        deploy.up(1, software=_LIGHT, containers={}, osUpdates={"enabled": False}, monitoring={"size": "4GB"})
        _wait_for(deploy, "count(DCGM_FI_DEV_GPU_UTIL)", 8)
        before = _ticks(deploy, "gpu-0", "collector", "node-exporter")
        time.sleep(_COST_SECONDS)
        used = _ticks(deploy, "gpu-0", "collector", "node-exporter") - before
        yield at_most("Collection on a node with simulated GPUs", used / _COST_SECONDS, 1, "% of a core")

        program = Path(__file__).with_name("simulated_fleet.py").read_text()
        deploy.bastion(f"{_CURL} gpu-0:291/metrics >/tmp/sample && cat >/tmp/fleet.py", program)
        deploy.bastion(f"sudo systemd-run python3 /tmp/fleet.py {_NODES} /tmp/sample")
        deploy.bastion("until sudo grep -q gpu-999 /etc/oci-slurm-metrics/targets.json; do sleep 1; done")
        # Hours of readings in minutes.
        deploy.bastion("sudo systemctl stop oci-slurm-monitor")
        _set_interval(deploy, 2)
        time.sleep(_FILL_SECONDS)
        peak = _peak_gb(deploy)
        _set_interval(deploy, 30)
        deploy.bastion("sudo systemctl start oci-slurm-monitor")
        _wait_for(deploy, "count_over_time(oci_slurm_controller_up[90s])", 3)
        status = json.loads(deploy.bastion(f"{_CURL} localhost:293/api/v1/status/tsdb"))
        yield Figure(
            f"Series in memory, of {_NODES} simulated nodes", str(status["data"]["headStats"]["numSeries"])
        )
        yield from _openings(deploy)
        yield at_most(
            "Prometheus's peak memory, also through a restart", max(peak, _peak_gb(deploy)), 4, " GB"
        )
