"""The metrics of the queue, the holds, the gate and the healer, and of who has the GPUs. Pure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..healing.incidents import Phase
from ..healing.jobs import hostnames
from .exposition import Sample
from .look import Look


def samples(look: Look) -> Iterator[Sample]:
    yield Sample("oci_slurm_controller_up", {}, not look.no_slurm)
    # Slurm adds a list of nodes to some reasons.
    queue = Counter((job.state.lower(), job.reason.partition(",")[0] * job.is_waiting) for job in look.jobs)
    for (state, reason), count in queue.items():
        yield Sample("oci_slurm_jobs", {"state": state, "reason": reason}, count)
    for name, node in look.lifecycles.nodes.items():
        yield Sample("oci_slurm_node_has_pass", {"node": name}, node.has_current_pass)
        if node.passed_at:
            yield Sample("oci_slurm_node_pass_timestamp_seconds", {"node": name}, node.passed_at)
        for owner, hold in node.holds.items():
            yield Sample(
                "oci_slurm_node_hold_timestamp_seconds", {"node": name, "owner": owner.value}, hold.since
            )
    for group, measured in look.records.bandwidth.items():
        labels = {"group": group, "simulated": str(measured.simulated).lower()}
        yield Sample("oci_slurm_gate_bus_bytes_per_second", labels, measured.busbw_g_bps * 1e9)
    phases = Counter(each.phase for each in look.incidents)
    yield from (Sample("oci_slurm_incidents", {"phase": phase.value}, phases[phase]) for phase in Phase)
    yield from _gpu_samples(look)


def _gpu_samples(look: Look) -> Iterator[Sample]:
    held: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    free, use = (
        {name: float(look.gpus_of(node)) for name, node in look.records.nodes.items()},
        look.use_by_job(),
    )
    busy: dict[str, float] = defaultdict(float)
    for job in look.users_jobs:
        nodes = free.keys() & hostnames(job.nodes)
        for name in nodes:
            held["allocated", job.account][name] += job.gpus / len(nodes)
            free[name] -= job.gpus / len(nodes)
        if use[job.number]:
            busy[job.account] += sum(use[job.number]) / 100
    blocked = look.blocked()
    idle = {
        name: 0 if look.why_unavailable(name) else max(0, gpus - blocked[name]) for name, gpus in free.items()
    }
    held["idle", ""], held["unavailable", ""] = idle, {name: gpus - idle[name] for name, gpus in free.items()}
    for (state, account), gpus in held.items():
        labels = {"state": state, "account": account}
        usd = sum(count * look.price_of(look.records.nodes[name]) for name, count in gpus.items())
        yield Sample("oci_slurm_gpus", labels, max(0, sum(gpus.values())))
        yield Sample("oci_slurm_usd_per_hour", labels, max(0, usd))
    yield from (Sample("oci_slurm_busy_gpus", {"account": account}, gpus) for account, gpus in busy.items())
