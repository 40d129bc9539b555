"""What the dashboard shows."""

from __future__ import annotations

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterator

from ...contract import runbook
from ...contract.lifecycle import Owner
from ...contract.monitoring import Concern, GpuNow, JobNow, NodeNow, Plot, Snapshot, Waiting
from ...contract.results import Status
from ...engine.records import Records
from ..healing import words
from ..healing.incidents import Phase
from ..healing.jobs import hostnames
from . import plots
from .look import Look
from .prometheus import NoMetrics, Prometheus
from .queue import gpus_in

_INCIDENTS_SHOWN = 30
_NAME_LENGTH = 100
_JOBS_NAMED = 3
_MENDED_SECONDS = 3600


def is_simulated(records: Records, prometheus: Prometheus, now: float) -> bool:
    """The stand-in for NCCL's test says so, and that for nvidia-smi in place of a firmware version."""
    if any(each.simulated for each in records.bandwidth.values()):
        return True
    with contextlib.suppress(NoMetrics):
        return bool(prometheus.at('count(oci_slurm_gpu_info{vbios="simulated"})', now))
    return False


def _troubled_nodes(status: Status, jobs_on: dict[str, list[str]], look: Look) -> Iterator[Concern]:
    latest, now = {each.node: each for each in look.incidents}, look.now
    for name, node in status.nodes.items():
        if name in look.terminated:
            cure = "Run pulumi up, which launches it again unless you exclude it."
            yield Concern(f"node {name}", f"{name} has been terminated.", cure, runbook.BILL, name)
            continue
        incident, jobs = latest.get(name), jobs_on.get(name, [])
        rescued = [each.job for each in incident.rescues] if incident else []
        if incident and name in status.healing.in_hand:
            what, cure, jobs = (
                words.summary(incident),
                "None yet: the healer is seeing to it.",
                jobs + rescued,
            )
        elif incident and name in status.healing.to_replace:
            what, cure, jobs = words.summary(incident), f"Replace the host: oci-slurm replace {name}", rescued
        elif node.needs_person:
            why = "; ".join(hold.detail for hold in node.holds) or node.reason or "it does not answer"
            what = f"{name} is out of service: {why}"
            cure = node.holds[0].cure if node.holds else f"If it is dead: oci-slurm replace {name}"
        elif incident and incident.phase is Phase.MENDED and now - incident.since < _MENDED_SECONDS:
            what, cure, jobs = words.summary(incident), "None: the healer has mended it.", rescued
        else:
            continue
        is_of_gate = [hold.owner for hold in node.holds[:1]] == [Owner.GATE.value]
        entry = (runbook.FAILED_GATE if is_of_gate else runbook.DRAINED_NODE) * node.needs_person
        yield Concern(f"node {name}", what, cure, entry, name, tuple(dict.fromkeys(jobs)), node.needs_person)


def _waiting(look: Look) -> list[Waiting]:
    by_reason = defaultdict(list)
    for job in look.jobs:
        if job.is_waiting:
            by_reason[job.reason.partition(",")[0]].append(job)
    return [
        Waiting(
            reason,
            len(jobs),
            sum(j.gpus for j in jobs),
            min(j.since for j in jobs),
            [f"{j.id} ({j.user})" for j in jobs[:_JOBS_NAMED]],
        )
        for reason, jobs in sorted(by_reason.items(), key=lambda item: -len(item[1]))
    ]


def build(look: Look, prometheus: Prometheus, status: Status, concerns: list[Concern]) -> Snapshot:
    settings, checked, history, measured_at = look.settings, {}, [], None
    if settings.enabled:
        look.read_gpus(prometheus)
        with contextlib.suppress(NoMetrics):
            checks = prometheus.at("max by (instance) (oci_slurm_health_check_timestamp_seconds)", look.now)
            checked = {labels["instance"]: value for labels, value in checks}
            newest = prometheus.at("max(last_over_time(oci_slurm_collected_timestamp_seconds[1h]))", look.now)
            measured_at = newest[0].value if newest else None
            history = plots.of_cluster(prometheus, look.now, settings.interval)
    use, jobs, jobs_on = look.use_by_job(), [], defaultdict(list)
    for job in look.jobs:
        if not job.is_waiting:
            own, on = use.get(job.number), hostnames(job.nodes)
            mean = statistics.mean(own) if own else None
            jobs.append(
                JobNow(
                    job.number,
                    job.id,
                    job.name[:_NAME_LENGTH],
                    job.user,
                    job.account,
                    job.nodes,
                    list(on),
                    job.gpus,
                    job.since,
                    mean,
                )
            )
            for name in on:
                jobs_on[name].append(job.number)
    running, nodes, blocked = {job.number for job in jobs}, [], look.blocked()
    for name, record in look.records.nodes.items():
        measured = look.gpus.get(name, {})
        gpus = [measured.get(index, GpuNow(None, "")) for index in range(look.gpus_of(record))]
        state, node = look.states.get(name), look.lifecycles.nodes.get(name)
        nodes.append(
            NodeNow(
                name,
                record.group,
                "terminated" if name in look.terminated else look.why_unavailable(name),
                state.reason if state else "",
                [gpu if gpu.job in running else GpuNow(gpu.use, "") for gpu in gpus],
                gpus_in(state.allocated) if state else 0,
                look.price_of(record),
                checked.get(name),
                node.passed_at if node else None,
                round(blocked[name]),
            )
        )
    problems = [Concern(problem, problem, "") for problem in status.problems]
    return Snapshot(
        cluster=settings.cluster,
        at=look.now,
        interval=settings.interval,
        is_simulated=is_simulated(look.records, prometheus, look.now),
        measured_at=measured_at,
        no_metrics=look.no_metrics if settings.enabled else "Monitoring is turned off",
        concerns=[*problems, *_troubled_nodes(status, jobs_on, look), *concerns],
        nodes=nodes,
        jobs=jobs,
        waiting=_waiting(look),
        autopilot=status.autopilot,
        incidents=[words.summary(each) for each in look.incidents[: -_INCIDENTS_SHOWN - 1 : -1]],
        history=history,
    )


def plots_of(look: Look, prometheus: Prometheus, name: str) -> list[Plot]:
    """Of a node, or of a running job by its number. With no name, of all nodes."""
    nodes, job = look.records.nodes, next((job for job in look.jobs if job.number == name), None)
    with contextlib.suppress(NoMetrics):
        if job and not job.is_waiting:
            return plots.of_hosts(
                prometheus,
                look.now,
                look.settings.interval,
                job.gpus,
                hostnames(job.nodes),
                job.number,
                job.since,
            )
        if name in nodes or not name:
            gpus = sum(look.gpus_of(node) for node in nodes.values() if name in ("", node.name))
            return plots.of_hosts(prometheus, look.now, look.settings.interval, gpus, (name,) * bool(name))
    return []
