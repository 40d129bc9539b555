"""What the metrics show that needs a person. The alerts send each once, and the dashboard lists them."""

from __future__ import annotations

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...contract import runbook
from ...contract.encoding import decode, dumps
from ...contract.monitoring import IDLE_PERCENT, Concern
from ...engine.common import listed, write_file
from ...layout import LOCAL_STATE, LOGS
from ..healing.jobs import hostnames
from . import install
from .look import Look
from .prometheus import NoMetrics, Prometheus

_FILE = Path(LOCAL_STATE, "concerns.json")
# A concern that comes back sooner is the same one, and is not sent again.
_SAME_SECONDS = 6 * 3600
_SAMPLES, _TREND_SAMPLES = 10, 120
_HOT_CELSIUS = 85
# In ten samples. Congestion alone moves the other counters.
_RDMA_LIMITS = {"link_downed": 2, "symbol_error": 10, "packet_seq_err": 1000, "local_ack_timeout_err": 1000}
_STOPPED_SECONDS = 600


@dataclass
class Known:
    at: float = 0
    present: list[Concern] = field(default_factory=list)
    last_seen: dict[str, float] = field(default_factory=dict)
    """By key, also for those that have passed lately."""
    failing_since: float = 0
    """Since when Prometheus has not answered."""

    @classmethod
    def load(cls) -> Known:
        with contextlib.suppress(FileNotFoundError):
            return decode(cls, json.loads(_FILE.read_text()))
        return cls()


def _idle_jobs(look: Look, prometheus: Prometheus) -> Iterator[Concern]:
    use = 'DCGM_FI_DEV_GPU_UTIL{hpc_job!=""}'
    window = max(look.settings.idle_after, 2 * look.settings.interval)
    query = f"max_over_time({use}[{window}s]) < {IDLE_PERCENT} and {use} and {use} offset {window}s"
    idle = {
        labels["hpc_job"]: count for labels, count in prometheus.at(f"count by (hpc_job) ({query})", look.now)
    }
    for job in look.users_jobs:
        if job.number in idle and look.now - job.since >= window:
            span = f"{window // 60} minutes" if window >= 120 else f"{window} s"
            gpus = f"{idle[job.number]:.0f} of its {job.gpus} GPUs"
            what = f"Job {job.id} of {job.user} has left {gpus} idle for {span}."
            cure = f"Ask {job.user} to end it, or to use fewer GPUs. To see each GPU: job-report {job.id}"
            yield Concern(f"idle {job.number}", what, cure, runbook.BILL, jobs=(job.number,))


def _slow_gpus(look: Look, prometheus: Prometheus, window: int) -> Iterator[Concern]:
    def lasting(metric: str, least: float) -> dict[tuple[str, str], float]:
        query = f"avg by (instance, gpu) (avg_over_time({metric}[{window}s]) and {metric}) >= {least}"
        return {
            (labels["instance"], labels["gpu"]): value for labels, value in prometheus.at(query, look.now)
        }

    hot, throttled = lasting("DCGM_FI_DEV_GPU_TEMP", _HOT_CELSIUS), lasting("oci_slurm_gpu_throttled", 0.5)
    by_node = defaultdict(list)
    for key in sorted(hot.keys() | throttled.keys()):
        signs = [f"at {hot.get(key, 0):.0f} C"] * (key in hot) + ["throttled"] * (key in throttled)
        by_node[key[0]].append((int(key[1]), f"GPU {key[1]} is {' and '.join(signs)}"))
    for node, gpus in by_node.items():
        jobs = {gpu.job for index, _ in gpus if (gpu := look.gpus.get(node, {}).get(index)) and gpu.job}
        what = f"On {node}, {listed([words for _, words in gpus])}."
        cure = f"Its cooling or power may be faulty. If this lasts: oci-slurm replace {node}"
        yield Concern(f"hot {node}", what, cure, runbook.SLOW_JOB, node, tuple(sorted(jobs)))


def _rdma_errors(look: Look, prometheus: Prometheus, window: int) -> Iterator[Concern]:
    by_node = defaultdict(list)
    for counter, limit in _RDMA_LIMITS.items():
        query = f'increase(oci_slurm_rdma_events_total{{counter="{counter}"}}[{window}s]) >= {limit}'
        for labels, count in prometheus.at(query, look.now):
            by_node[labels["instance"]].append(f"{counter} on {labels['device']} rose by {count:.0f}")
    wide = {job.number: nodes for job in look.users_jobs if by_node and (nodes := hostnames(job.nodes))[1:]}
    for node, signs in by_node.items():
        what = f"RDMA errors are rising on {node}: in {window} s, {listed(sorted(signs), 3)}."
        cure = f"Test it: oci-slurm validate {node}. If they go on rising: oci-slurm replace {node}"
        jobs = tuple(number for number, nodes in wide.items() if node in nodes)
        yield Concern(f"rdma {node}", what, cure, runbook.SLOW_JOB, node, jobs)


def _filling_disks(look: Look, prometheus: Prometheus) -> Iterator[Concern]:
    """One that is nine tenths full has an alert of its own."""
    free, window = "node_filesystem_avail_bytes", _TREND_SAMPLES * look.settings.interval
    # As df counts it, without the blocks that are reserved.
    share = f"{free} / ({free} + node_filesystem_size_bytes - node_filesystem_free_bytes)"
    query = (
        f"{free} / -deriv({free}[{window}s]) > 0 < 86400 and {share} > 0.1 < 0.3"
        f" and count_over_time({free}[{window}s]) >= {_SAMPLES}"
    )
    for labels, seconds in prometheus.at(query, look.now):
        host, folder = labels["instance"], labels["mountpoint"]
        what = f"At its present rate, {folder} on {host} will be full in {seconds / 3600:.1f} hours."
        cure = f"Find what grows: sudo du -xh --max-depth=3 {folder} | sort -h | tail"
        yield Concern(f"filling {host} {folder}", what, cure, runbook.FULL_DISK, host)


def _dead_exporters(look: Look, prometheus: Prometheus, window: int) -> Iterator[Concern]:
    """A node that is out of service has an alert of its own, or is being rebooted."""
    watched = f"count_over_time(up[{window}s]) >= {_SAMPLES - 1}"
    dead = f"max_over_time(up[{window}s]) == 0 and up"
    collected = f"present_over_time(oci_slurm_collected_timestamp_seconds[{window}s])"
    queries = {
        "collector": f'up{{job="node"}} == 1 and {watched} unless on (instance) {collected}',
        "dcgm-exporter": f'{dead}{{job="dcgm"}} and {watched}',
        "node-exporter": f'{dead}{{job="node"}} and {watched}',
    }
    units = {
        labels["instance"]: unit
        for unit, query in queries.items()
        for labels, _ in prometheus.at(query, look.now)
        if unit != "collector" or labels["instance"] in look.records.nodes
    }
    unread = f"min_over_time(oci_slurm_gpus_unread[{window}s]) > 0 and on (instance) {watched}"
    units |= {labels["instance"]: "collector" for labels, _ in prometheus.at(unread, look.now)}
    signs = {
        host: (f"Its oci-slurm-{unit} gives no readings.", f"journalctl -u oci-slurm-{unit}")
        for host, unit in units.items()
    }
    installs = install.Installs.load("hosts").hosts
    for host in (*look.records.nodes.values(), *look.records.login_nodes.values()):
        has = installs.get(host.identity, install.Installed())
        if has.failure and look.now - has.failing_since > window:
            signs[host.name] = (
                f"Its exporter cannot be installed: {has.failure}.",
                f"tail {LOGS}/monitoring.log",
            )
    for name, (why, command) in signs.items():
        if name not in look.records.nodes or not look.why_unavailable(name):
            what, cure = (
                f"Metrics are missing from {name}. {why}",
                f"Jobs are not affected. On {name}: sudo {command}",
            )
            yield Concern(f"exporter {name}", what, cure, node=name)


def find(look: Look, prometheus: Prometheus) -> list[Concern]:
    window = _SAMPLES * look.settings.interval
    return [
        *_slow_gpus(look, prometheus, window),
        *_rdma_errors(look, prometheus, window),
        *_filling_disks(look, prometheus),
        *_idle_jobs(look, prometheus),
        *_dead_exporters(look, prometheus, window),
    ]


def update(look: Look, prometheus: Prometheus) -> None:
    known, present, failing_since = Known.load(), [], 0.0
    try:
        present = find(look, prometheus) if look.settings.enabled else []
    except NoMetrics as error:
        failing_since = known.failing_since or look.now
        if look.now - failing_since >= _SAMPLES * look.settings.interval:
            failure = install.on_bastion().failure
            where = f"tail {LOGS}/monitoring.log" if failure else "journalctl -u oci-slurm-prometheus"
            cure = f"Jobs are not affected. On the bastion: sudo {where}"
            present = [Concern("prometheus", f"No metrics are being stored: {failure or error}.", cure)]
    last_seen = {key: at for key, at in known.last_seen.items() if look.now - at < _SAME_SECONDS}
    last_seen |= {each.key: look.now for each in present}
    write_file(_FILE, dumps(Known(look.now, present, last_seen, failing_since)), 0o600)


def current(now: float) -> Known:
    """As the monitor last found them, or else that it has stopped."""
    known = Known.load()
    if known.at and min(now - known.at, time.monotonic()) > _STOPPED_SECONDS:
        cure = "Jobs are not affected. On the bastion: sudo journalctl -u oci-slurm-monitor"
        known.present = [Concern("monitor", "The monitor has stopped, so the metrics are not watched.", cure)]
    return known
