"""The text of `job-report`. Pure."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, field

from ...contract.monitoring import IDLE_PERCENT
from ...engine.common import listed
from .runs import Run
from .summaries import GpuUse

# With fewer, a GPU's mean is too rough to compare.
_LEAST_SAMPLES = 5
_BUSY_PERCENT, _LAG_PERCENT = 50, 20
_SLOW_CLOCK, _OFTEN_THROTTLED = 0.85, 0.2
_GPUS_SHOWN = 64
_BAD_ENDS = {
    "OUT_OF_MEMORY": "It ran out of memory. Ask for more with --mem.",
    "FAILED": "It failed. The end of its output should say why.",
    "TIMEOUT": "It ran out of time. Ask for more with --time, or save checkpoints and resume from them.",
    "NODE_FAIL": "A node failed under it. Submit it again.",
}


@dataclass(frozen=True)
class Facts:
    name: str
    runs: list[Run]
    """The latest last. That one may not have started."""
    gpus: list[GpuUse]
    """In the run that is shown."""
    shown: Run
    cpus: int
    cpu_seconds: float | None
    memory_mb: float
    peak_mb: float | None
    gpu_hours: float
    usd: float | None
    faults: list[str] = field(default_factory=list)
    no_metrics: str = ""
    is_simulated: bool = False


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _date(seconds: float) -> str:
    return time.strftime("%F %H:%M UTC", time.gmtime(seconds))


def _state(run: Run) -> str:
    return run.state.lower().replace("_", " ")


def _peers_median(values: list[float]) -> float:
    return statistics.median_high(values) if values else 0


def laggards(gpus: list[GpuUse]) -> list[tuple[str, str, bool]]:
    """Each part that lags its peers, how, and whether the hardware is the likely cause."""
    working = [gpu for gpu in gpus if gpu.samples >= _LEAST_SAMPLES and gpu.percent >= IDLE_PERCENT]
    usual = _peers_median([gpu.percent for gpu in working])
    # A GPU with little to do lowers its clock by itself.
    clock = _peers_median(
        [gpu.megahertz for gpu in working if gpu.megahertz and gpu.percent >= _BUSY_PERCENT]
    )
    by_node = defaultdict(list)
    for gpu in working:
        if (gpu.throttled or 0) >= _OFTEN_THROTTLED:
            by_node[gpu.node].append((gpu, f"throttled for {gpu.throttled:.0%} of the time", True))
        elif gpu.percent >= _BUSY_PERCENT and gpu.megahertz and gpu.megahertz < clock * _SLOW_CLOCK:
            by_node[gpu.node].append(
                (gpu, f"{gpu.megahertz:.0f} MHz, against {clock:.0f} for its peers", True)
            )
        elif usual >= _BUSY_PERCENT and gpu.percent <= usual - _LAG_PERCENT:
            by_node[gpu.node].append(
                (gpu, f"{gpu.percent:.0f}% busy, against {usual:.0f}% for its peers", False)
            )
    found: list[tuple[str, str, bool]] = []
    for node, slow in by_node.items():
        is_whole = 1 < len(slow) == sum(gpu.node == node for gpu in gpus)
        found += [(node, *slow[0][1:])] if is_whole else [(f"GPU {s[0].gpu} of {node}", *s[1:]) for s in slow]
    return sorted(found, key=lambda each: not each[2])


def advice(facts: Facts) -> str:
    gpus, seconds = facts.gpus, facts.shown.seconds
    cpu_share = (facts.cpu_seconds or 0) / (facts.cpus * seconds or 1)
    if facts.runs[-1].state in _BAD_ENDS:
        return _BAD_ENDS[facts.runs[-1].state]
    if facts.shown.gpus and (not gpus or max(gpu.samples for gpu in gpus) < _LEAST_SAMPLES):
        return "Its GPUs have too few readings to judge."
    idle, slow = [gpu for gpu in gpus if gpu.percent < IDLE_PERCENT], laggards(gpus)
    if facts.shown.blocked:
        return f"Its CPUs or memory block {facts.shown.blocked} GPUs that it did not ask for. Ask for less."
    if gpus and len(idle) == len(gpus):
        return "Its GPUs did almost nothing. Check that the program uses them, or run it without GPUs."
    if idle:
        unused = f"{len(idle)} of its {facts.shown.gpus} GPUs"
        return f"{unused} did almost nothing. Start a process for each, or ask for fewer."
    if slow:
        part, _, is_hardware = slow[0]
        if is_hardware:
            return f"{part} is slow, and the others may wait for it. Show this report to an admin."
        return f"{part} has less to do than its peers. Check that the data and the work are split evenly."
    if gpus and statistics.mean(gpu.percent for gpu in gpus) < _BUSY_PERCENT:
        if cpu_share > 0.8:
            return (
                "Its GPUs wait while its CPUs are full. Ask for more CPUs, and use more data-loading workers."
            )
        return "Its GPUs wait most of the time. Read data from /mnt/localdisk, or use larger batches."
    if not gpus and facts.cpu_seconds is not None and facts.cpus > 2 and cpu_share < 0.25 and seconds >= 120:
        return "Most of its CPUs did nothing. Ask for fewer, and it will start sooner."
    return "Nothing to change: it makes good use of its GPUs." if gpus else "Nothing to change."


def _gpu_lines(facts: Facts) -> list[str]:
    gpus, asked = facts.gpus, facts.shown.gpus
    if not gpus:
        why = facts.no_metrics or "the run was too short, or came before monitoring"
        return [
            f"GPUs:      {asked} asked for, and none measured: {why}"
            if asked
            else "GPUs:      none asked for"
        ]
    mean = statistics.mean(gpu.percent for gpu in gpus)
    measured = f", {len(gpus)} measured" * (len(gpus) != asked)
    lines = [f"GPUs:      {asked} asked for{measured}, {mean:.0f}% busy{' (simulated)' * facts.is_simulated}"]
    shown = gpus if len(gpus) <= _GPUS_SHOWN else sorted(gpus, key=lambda gpu: gpu.percent)[:_GPUS_SHOWN]
    width = max(len(gpu.node) for gpu in shown)
    for gpu in shown:
        line = f"  {gpu.node:<{width}}  GPU {gpu.gpu}  {gpu.percent:3.0f}% busy"
        if gpu.most_mb is not None and gpu.least_free_mb is not None:
            line += f"  at most {gpu.most_mb / 1024:.1f} of {(gpu.most_mb + gpu.least_free_mb) / 1024:.0f} GB"
        lines.append(line)
    return lines + [f"  These are the {_GPUS_SHOWN} least busy."] * (shown is not gpus)


def text(facts: Facts) -> str:
    run, last = facts.shown, facts.runs[-1]
    # An admin's terminal must not obey what a user has put in the name.
    name = "".join(letter if letter.isprintable() else "?" for letter in facts.name)
    cpus = (
        "no use is recorded"
        if facts.cpu_seconds is None
        else f"{facts.cpu_seconds / (run.seconds or 1):.1f} busy"
    )
    memory = "no use is recorded" if facts.peak_mb is None else f"at most {facts.peak_mb / 1024:.1f} GB used"
    cost = "no price is known" if facts.usd is None else f"about ${facts.usd:,.2f}"
    lines = [
        f"Job {last.id} of {last.user}, account {last.account}: {name}",
        f"State:     {_state(last)}",
        f"Run:       {_span(run.seconds)} on {run.nodes}, from {_date(run.began)}",
        *_gpu_lines(facts),
        f"CPUs:      {facts.cpus} asked for, {cpus}",
        f"Memory:    {facts.memory_mb / 1024:.1f} GB asked for, {memory}",
        f"Cost:      {facts.gpu_hours:,.2f} GPU-hours{' in all runs' * (len(facts.runs) > 1)}, {cost}",
        f"Restarts:  {len(facts.runs) - 1 or 'none'}",
    ]
    lines += [
        f"  {_date(each.ended)}: {_state(each)} after {_span(each.seconds)} on {each.nodes}"
        for each in facts.runs[:-1]
    ]
    lines += [f"  {fault}" for fault in facts.faults]
    if slow := laggards(facts.gpus):
        lines.append(f"Lagging:   {listed([f'{part} ({how})' for part, how, _ in slow], 4)}")
    return "\n".join([*lines, f"Advice:    {advice(facts)}"])
