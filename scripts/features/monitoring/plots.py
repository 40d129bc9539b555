"""The dashboard's plots, as data."""

from __future__ import annotations

import math
import re

from ...contract.monitoring import Line, Plot
from .prometheus import Prometheus

# Each with its unit, its metric, and how a node's GPUs are summed up.
_OF_GPUS = {
    "GPU use": ("%", "DCGM_FI_DEV_GPU_UTIL{}", "avg"),
    "GPU memory": ("GB", "DCGM_FI_DEV_FB_USED{} / 1024", "max"),
    "Power": ("W", "DCGM_FI_DEV_POWER_USAGE{}", "avg"),
    "Temperature": ("C", "DCGM_FI_DEV_GPU_TEMP{}", "max"),
    "Clock": ("MHz", "DCGM_FI_DEV_SM_CLOCK{}", "min"),
}
_ERRORS = "link_downed|symbol_error|packet_seq_err|local_ack_timeout_err"
_OF_HOSTS = {
    "RDMA traffic sent": ("GB/s", "rate(oci_slurm_rdma_transmitted_bytes_total{{{}}}[{}s]) / 1e9"),
    "RDMA errors": ("a second", f'rate(oci_slurm_rdma_events_total{{{{counter=~"{_ERRORS}",{{}}}}}}[{{}}s])'),
    "Busy CPUs": ("CPUs", "rate(oci_slurm_cpu_busy_seconds_total{{{}}}[{}s])"),
}
_OF_THE_CLUSTER = {
    "GPUs by account": ("GPUs", "oci_slurm_gpus"),
    "Busy GPUs by account": ("GPUs", "oci_slurm_busy_gpus"),
    "Cost by account": ("USD an hour", "oci_slurm_usd_per_hour"),
}
_SAMPLES_SHOWN = 120
_GPUS_APART = 256
_MOST_POINTS, _LEAST_POINTS, _POINTS_IN_A_PLOT = 120, 20, 20_000
_WEEK = 7 * 86400


def _times(now: float, seconds: float, points: int, interval: int) -> range:
    step = max(interval, math.ceil(seconds / points))
    return range(int(now) - math.ceil(seconds / step) * step, int(now) + 1, step)


def of_cluster(prometheus: Prometheus, now: float, interval: int) -> list[Plot]:
    """The last week, or as much of it as has been recorded."""
    samples = prometheus.at(f"max(count_over_time(oci_slurm_controller_up[{_WEEK}s]))", now)
    seconds = min(_WEEK, samples[0].value * interval * 1.2) if samples else 0
    times, plots = _times(now, seconds, _MOST_POINTS, interval), []
    window = max(times.step, 2 * interval)
    for title, (unit, metric) in _OF_THE_CLUSTER.items() if seconds else ():
        # Not avg_over_time: an account has no sample while it has no job.
        total = f"sum by (state, account) (sum_over_time({metric}[{window}s]))"
        query = f"{total} / scalar(sum(count_over_time(oci_slurm_controller_up[{window}s])))"
        found = sorted(prometheus.over(query, times), key=lambda line: line[0].get("state", ""))
        lines = [Line(labels.get("account") or f"({labels['state']})", values) for labels, values in found]
        plots.append(Plot(title, unit, list(times), lines))
    return plots


def of_hosts(
    prometheus: Prometheus,
    now: float,
    interval: int,
    gpus: int,
    nodes: tuple[str, ...] = (),
    job: str = "",
    since: float = 0,
) -> list[Plot]:
    """Of these nodes, or of all. A job's reach back to its start, as far as a day."""
    is_apart = gpus <= _GPUS_APART
    points = max(
        _LEAST_POINTS, min(_MOST_POINTS, _POINTS_IN_A_PLOT // max(1, gpus if is_apart else gpus // 8))
    )
    seconds = min(86400, now - since) if job else _SAMPLES_SHOWN * interval
    times, plots = _times(now, seconds, points, interval), []
    assert all(re.fullmatch(r"[\w-]*", word) for word in (*nodes, job))
    on_nodes = f'instance=~"{"|".join(nodes)}"' if nodes else ""
    own = f'hpc_job="{job}"' if job else on_nodes
    for title, (unit, metric, across) in _OF_GPUS.items():
        query = f"{across} by (instance, hpc_job{', gpu' * is_apart}) ({metric.format(f'{{{own}}}')})"
        lines = [
            Line(
                f"{labels['instance']} GPU {labels['gpu']}" if is_apart else labels["instance"],
                values,
                labels["instance"],
                labels.get("hpc_job", ""),
            )
            for labels, values in prometheus.over(query, times)
        ]
        plots.append(Plot(title, unit, list(times), lines))
    for title, (unit, metric) in _OF_HOSTS.items():
        query = f"sum by (instance) ({metric.format(on_nodes, 4 * interval)})"
        lines = [
            Line(labels["instance"], values, labels["instance"], None)
            for labels, values in prometheus.over(query, times)
        ]
        plots.append(Plot(title, unit, list(times), lines))
    return plots
