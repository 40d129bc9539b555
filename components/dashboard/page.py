"""Draws the bastion's snapshot as HTML. Pure."""

import base64
import hashlib
import time
from collections import Counter
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from ..scripts.contract.encoding import dumps
from ..scripts.contract.monitoring import IDLE_PERCENT, JobNow, NodeNow, Plot, Snapshot

_HERE = Path(__file__).parent
_BUSY_PERCENT = 50
_JOBS_SHOWN, _CONCERNS_SHOWN = 200, 100
KINDS = {
    "busy": f"busy, {_BUSY_PERCENT}% or more",
    "low": "partly used",
    "idle": "held by a job, and idle",
    "held": "held, not measured",
    "free": "free",
    "blocked": "blocked: jobs took their CPUs or memory",
    "out": "unavailable",
}
_WHY_JOBS_WAIT = {
    "Resources": "Next in line, until enough nodes are free",
    "Priority": "Other jobs are ahead",
    "Dependency": "Another job has to end first",
    "DependencyNever": "A job that it depends on has failed. Cancel it",
    "BeginTime": "Its start time has not come",
    "JobHeld": "Held by its user or an admin",
    "JobArrayTaskLimit": "Its array's own limit",
    "ReqNodeNotAvail": "Nodes that it needs are out of service or not launched",
    "Nodes required": "Nodes that it needs are out of service or not launched",
    "Reservation": "Its reservation has not begun",
    "Partition": "It does not fit its partition",
    "Assoc": "A limit or a budget of its user or account",
    "QOS": "A limit of its QOS",
    "None": "Slurm has yet to look at it",
}


def kind_of(use: float | None) -> str:
    if use is None:
        return "held"
    return "busy" if use >= _BUSY_PERCENT else "low" if use >= IDLE_PERCENT else "idle"


def cells(node: NodeNow) -> list[str]:
    """Slurm says how many GPUs are held. Until the metrics name their job, the busiest stand for them."""
    unnamed = sorted(
        (index for index, gpu in enumerate(node.gpus) if not gpu.job), key=lambda i: -(node.gpus[i].use or 0)
    )
    held = unnamed[: max(0, node.allocated - (len(node.gpus) - len(unnamed)))]
    kinds = dict.fromkeys(unnamed, "out" if node.unavailable else "free") | dict.fromkeys(held, "held")
    kinds |= dict.fromkeys([i for i in unnamed if kinds[i] == "free"][: node.blocked], "blocked")
    return [kinds.get(index) or kind_of(gpu.use) for index, gpu in enumerate(node.gpus)]


def _age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def _why_waiting(reason: str) -> str:
    starts = [start for start in _WHY_JOBS_WAIT if reason.startswith(start)]
    return f"{_WHY_JOBS_WAIT[max(starts, key=len)]} ({reason})" if starts else reason


def _waste(job: JobNow) -> float:
    return 0 if job.use is None else job.gpus * (100 - job.use)


def staleness(snapshot: Snapshot) -> str:
    if snapshot.no_metrics:
        return f"{snapshot.no_metrics}. GPU use is not shown."
    if not snapshot.nodes or snapshot.at - (snapshot.measured_at or 0) <= 3 * snapshot.interval + 10:
        return ""
    if snapshot.measured_at is None:
        return "No node has sent a reading in the last hour. GPU use is not shown."
    return f"Stale: the newest reading from a node is {_age(snapshot.at - snapshot.measured_at)} old."


def _as_script_data(value: object) -> Markup:
    """No text inside can end the element."""
    return Markup(dumps(value).replace("<", "\\u003c"))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"age": _age, "kind": kind_of, "why": _why_waiting, "data": _as_script_data}
    return environment


def body(snapshot: Snapshot) -> str:
    """The part that a live page fetches again."""
    kinds = {node.name: cells(node) for node in snapshot.nodes}
    usd = Counter[str]()
    for node in snapshot.nodes:
        usd.update(
            {
                kind: round(count * node.usd_per_gpu_hour * 100)
                for kind, count in Counter(kinds[node.name]).items()
            }
        )
    measured = [job for job in snapshot.jobs if job.use is not None]
    gpus = sum(job.gpus for job in measured)
    concerns = sorted(snapshot.concerns, key=lambda each: not each.needs_person)
    return (
        _templates()
        .get_template("body.html.j2")
        .render(
            s=snapshot,
            when=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(snapshot.at)),
            stale=staleness(snapshot),
            legend=KINDS,
            cells=kinds,
            counts=Counter(kind for own in kinds.values() for kind in own),
            usd=sum(usd.values()) / 100,
            wasted_usd=(usd["idle"] + usd["free"] + usd["blocked"] + usd["out"]) / 100,
            use=sum(job.gpus * (job.use or 0) for job in measured) / gpus if gpus else None,
            concerns=concerns[:_CONCERNS_SHOWN],
            troubled={each.node for each in concerns if each.needs_person},
            jobs=sorted(snapshot.jobs, key=lambda job: -_waste(job))[:_JOBS_SHOWN],
            by_number={key: job for job in snapshot.jobs for key in (job.id, job.number)},
        )
    )


def page(snapshot: Snapshot, plots: list[Plot] | None) -> str:
    """With `plots` it is a file, which needs nothing else. Without, it asks its server."""
    scripts = [
        files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
        (_HERE / "page.js").read_text(encoding="utf-8"),
    ]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    return (
        _templates()
        .get_template("page.html.j2")
        .render(
            cluster=snapshot.cluster,
            allowed_scripts=" ".join(f"'sha256-{each}'" for each in hashes),
            style=Markup((_HERE / "page.css").read_text(encoding="utf-8")),
            body=Markup(body(snapshot)),
            plots=plots,
            plotly=Markup(scripts[0]),
            script=Markup(scripts[1]),
        )
    )
