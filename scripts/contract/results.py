"""What the stages and the bastion's commands answer. A stage's result has defaults, which the mocks use."""

from dataclasses import dataclass, field
from typing import Optional


@dataclass(frozen=True)
class Reboot:
    old_boot_id: str = ""
    """Of the boot that is ending. Empty when the host does not reboot."""


@dataclass(frozen=True)
class NodeKey:
    node_key: str = ""
    """The public key with which the bastion logs in to the nodes."""


@dataclass(frozen=True)
class Mounts:
    mounts: dict[str, str] = field(default_factory=dict)
    """Each folder, with a description for people."""
    scratch_node: str = ""
    """Empty unless a node serves /nfs/scratch."""


@dataclass(frozen=True)
class Bandwidth:
    busbw_g_bps: float
    nodes: int
    simulated: bool


@dataclass(frozen=True)
class Measurements:
    bandwidth: dict[str, Bandwidth] = field(default_factory=dict)
    """By group, from the latest passing validation that measured it."""


@dataclass(frozen=True)
class HoldStatus:
    owner: str
    detail: str
    seconds: int
    cure: str


@dataclass(frozen=True)
class NodeStatus:
    address: str
    state: str
    reason: str
    holds: list[HoldStatus] = field(default_factory=list)
    passed_at: Optional[str] = None
    has_current_pass: bool = False
    needs_person: bool = False
    has_served: bool = False
    """It has been in service on this boot volume."""


@dataclass(frozen=True)
class HealingStatus:
    stopped: str = ""
    """Why the healer does nothing, if so."""
    in_hand: list[str] = field(default_factory=list)
    """The nodes that it is seeing to, which need no person."""
    incidents: list[str] = field(default_factory=list)
    """Those that are open, those of the last day, and those of retired nodes."""
    to_replace: dict[str, str] = field(default_factory=dict)
    """Each retired node, with its instance."""


@dataclass(frozen=True)
class Status:
    nodes: dict[str, NodeStatus]
    problems: list[str]
    serving: bool
    boot_id: str
    verdict: object
    """The latest verdict.json, which is only passed on."""
    summary: list[str]
    healing: HealingStatus = field(default_factory=HealingStatus)
    is_half_done: bool = False
    """An `up` or a `replace` has begun a change. Only Pulumi's state tells whether it is still at work."""
    is_quiet: bool = False
    """No stage runs, or has run in the last two minutes."""
    autopilot: list[str] = field(default_factory=list)
    """What it is doing and waiting for."""


@dataclass
class StageTime:
    stage: str = ""
    began: float = 0
    ended: float = 0
    passed: bool = False
    work: float = 0
    """Seconds in steps, reboots and test jobs, on whichever host took longest. The rest is overhead."""
    slowest: dict[str, float] = field(default_factory=dict)
    """For each node that a job ended last on: by how many seconds it followed the median node."""
    waiting: dict[str, int] = field(default_factory=dict)
    """The nodes not yet in service, with their GPUs."""
    ends_wait: bool = False
    """Every node was set up and admitted after this stage, and before the next."""


@dataclass
class UserUsage:
    user: str
    account: str
    gpu_hours: float = 0
    cpu_hours: float = 0
    usd: Optional[float] = 0
    """None for a user with GPU time in a group that has no price."""


@dataclass(frozen=True)
class GpuHours:
    billed: float
    allocated: float
    idle: float
    unavailable: float


@dataclass(frozen=True)
class Usage:
    since: str
    until: str
    usd_per_gpu_hour: dict[str, Optional[float]]
    users: list[UserUsage]
    gpu_hours: GpuHours
    why_unavailable: dict[str, float]
    measured_gpu_hours: float
    """Of those allocated."""
    used_gpu_hours: float
    """Of those measured."""
    billed_usd: Optional[float]
    counted_since: str
    """No earlier hour is in `gpu_hours`."""
