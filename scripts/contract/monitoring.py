"""What the bastion and the `dashboard` and `usage` commands tell each other. Times are seconds since 1970."""

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Optional

IDLE_PERCENT = 5
"""A GPU that is less busy counts as idle."""


def launch_time(time_created: object) -> float:
    """Oracle's provider writes it in UTC, like 2030-01-02 03:04:05.678 +0000 UTC. 0 if it is not known."""
    if not (time_created and isinstance(time_created, str)):
        return 0
    return datetime.fromisoformat(time_created[:19]).replace(tzinfo=timezone.utc).timestamp()


@dataclass(frozen=True)
class Billed:
    instance: str
    node: str
    group: str
    address: str
    gpus: int
    launched: float
    ended: Optional[float] = None


@dataclass(frozen=True)
class Instances:
    instances: list[Billed]


@dataclass(frozen=True)
class Concern:
    key: str
    """The same for as long as the trouble lasts."""
    what: str
    cure: str
    runbook: str = ""
    node: str = ""
    jobs: tuple[str, ...] = ()
    needs_person: bool = True


@dataclass(frozen=True)
class GpuNow:
    use: Optional[float]
    """In percent. None if it is not measured."""
    job: str


@dataclass(frozen=True)
class NodeNow:
    name: str
    group: str
    unavailable: str
    """Why it takes no job, if so."""
    reason: str
    gpus: list[GpuNow]
    allocated: int
    usd_per_gpu_hour: float
    checked: Optional[float]
    passed: Optional[float]
    blocked: int = 0
    """The most GPUs that jobs block, by taking their CPUs or memory."""


@dataclass(frozen=True)
class JobNow:
    number: str
    id: str
    name: str
    """The user's own text."""
    user: str
    account: str
    where: str
    nodes: list[str]
    gpus: int
    since: float
    use: Optional[float]


@dataclass(frozen=True)
class Waiting:
    reason: str
    count: int
    gpus: int
    since: float
    first: list[str]


@dataclass(frozen=True)
class Line:
    name: str
    values: list[Optional[float]]
    node: str = ""
    job: Optional[str] = None
    """None for a line of the whole node."""


@dataclass(frozen=True)
class Plot:
    title: str
    unit: str
    times: list[int]
    lines: list[Line]


@dataclass(frozen=True)
class Snapshot:
    cluster: str
    at: float
    interval: int
    is_simulated: bool
    measured_at: Optional[float]
    """Of the newest reading from any node."""
    no_metrics: str
    concerns: list[Concern]
    nodes: list[NodeNow]
    jobs: list[JobNow]
    waiting: list[Waiting]
    autopilot: list[str]
    incidents: list[str]
    history: list[Plot]
