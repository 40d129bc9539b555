"""One look at the cluster, for the monitor and the dashboard."""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from dataclasses import dataclass, field

from ... import slurm
from ...contract import stages
from ...contract.monitoring import GpuNow
from ...contract.payloads import Monitoring
from ...engine import kept, lifecycles
from ...engine.lifecycles import Lifecycles
from ...engine.records import NodeRecord, Records
from ...layout import OWN_ACCOUNT, SPARES
from ..healing.incidents import Incident, Journal
from ..healing.jobs import hostnames
from . import hours, ledger, queue
from .prometheus import NoMetrics, Prometheus

# nvidia-smi's figure is that of the last second or less, so one sample says little.
_SAMPLES_FOR_USE = 4


@dataclass
class Look:
    settings: Monitoring
    now: float
    records: Records
    lifecycles: Lifecycles
    states: dict[str, slurm.NodeState] = field(default_factory=dict)
    jobs: list[queue.Job] = field(default_factory=list)
    spares: set[str] = field(default_factory=set)
    incidents: list[Incident] = field(default_factory=list)
    no_slurm: str = ""
    gpus: dict[str, dict[int, GpuNow]] = field(default_factory=dict)
    """By node and index. Only those that are being measured."""
    no_metrics: str = ""
    terminated: set[str] = field(default_factory=set)
    """Nodes that no longer bill. They stay in the records until the next `up`."""

    def why_unavailable(self, name: str) -> str:
        if self.no_slurm:
            return hours.NO_CONTROLLER
        reason = hours.why_unavailable(
            self.lifecycles.nodes.get(name), self.states.get(name), name in self.spares
        )
        # After a repair, a node can wait long for its test.
        return hours.FAULT if reason == hours.SETTING_UP and name in self._in_repair else reason

    @functools.cached_property
    def _in_repair(self) -> set[str]:
        return {each.node for each in self.incidents if each.is_open}

    def gpus_of(self, node: NodeRecord) -> int:
        group = self.settings.groups.get(node.group)
        return int(node.facts.get("gpus", group.gpus if group else 0)) * (node.name not in self.terminated)

    def blocked(self) -> defaultdict[str, float]:
        """By node: the most GPUs that jobs block there, by taking their CPUs or memory."""
        found = defaultdict[str, float](float)
        for job in self.users_jobs:
            for name in (nodes := hostnames(job.nodes) if job.blocked else ()):
                found[name] += job.blocked / len(nodes)
        return found

    def price_of(self, node: NodeRecord) -> float:
        group = self.settings.groups.get(node.group)
        return (group.usd_per_gpu_hour if group else None) or 0

    @property
    def users_jobs(self) -> list[queue.Job]:
        """Those that hold nodes, less the gate's."""
        return [job for job in self.jobs if not job.is_waiting and job.account != OWN_ACCOUNT]

    def use_by_job(self) -> dict[str, list[float]]:
        """In percent, for each measured GPU."""
        use: dict[str, list[float]] = {job.number: [] for job in self.users_jobs}
        for gpu in (gpu for own in self.gpus.values() for gpu in own.values()):
            if gpu.job in use and gpu.use is not None:
                use[gpu.job].append(gpu.use)
        return use

    def read_gpus(self, prometheus: Prometheus) -> None:
        window = _SAMPLES_FOR_USE * self.settings.interval
        recent = f"avg_over_time(DCGM_FI_DEV_GPU_UTIL[{window}s]) and DCGM_FI_DEV_GPU_UTIL"
        try:
            for labels, value in prometheus.at(f"avg by (instance, gpu, hpc_job) ({recent})", self.now):
                gpu = GpuNow(round(value, 1), labels.get("hpc_job", ""))
                self.gpus.setdefault(labels["instance"], {})[int(labels["gpu"])] = gpu
        except NoMetrics as error:
            self.no_metrics = str(error)


def take() -> Look:
    """Without the GPUs, which `read_gpus` adds."""
    look = Look(kept.payload_of(stages.MONITORING), time.time(), Records.load(), lifecycles.read())
    healing, look.incidents = kept.last_payload(stages.HEALING), Journal.load().incidents
    with ledger.editing(look.now) as book:
        ended = book.terminated()
    look.terminated = {name for name, node in look.records.nodes.items() if node.instance in ended}
    try:
        look.states, look.jobs = slurm.nodes(), queue.jobs()
        look.lifecycles = lifecycles.as_of_now(look.states)
        look.spares = (slurm.reserved_nodes(SPARES) if healing and healing.spares else None) or set()
    except slurm.SlurmError as error:
        look.no_slurm = str(error)
    return look
