"""Whether a node may take jobs: only with no hold and a current pass. Pure.

Each function returns the node's lifecycle after one event. engine/lifecycles.py stores the result, and has
Slurm follow `drain_reason`.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple, Optional


class Owner(str, Enum):
    """Only its owner lifts a hold. Of several holds, `sinfo -R` shows the one that comes first here."""

    ADMIN = "admin"
    REMOVAL = "leaving"
    AUTOPILOT = "autopilot"
    REPLACE = "replace"
    PATCH = "patch"
    REBOOT = "reboot"
    CHANGE = "change"
    SCRATCH = "scratch"
    HEALING = "healing"
    SETUP = "setup"
    GATE = "nccl"
    HEALTH = "health"

    @property
    def prefix(self) -> str:
        """Starts the reason in Slurm. An admin's reason is shown as they typed it."""
        return "" if self is Owner.ADMIN else f"oci-slurm {self.value}: "


class Kind(str, Enum):
    FAULT = "fault"
    SETTINGS_FAULT = "settings-fault"
    """A failed test that the NCCL settings or the floors may have caused. It ends when they change."""
    WAITING = "waiting"
    """A process is at work on the node. It ends when that process does."""
    PENDING = "pending"
    """Pulumi, or a later stage, has yet to act on the node."""


UNTESTED = "oci-slurm: not validated yet"
"""The reason of a node that lacks only a pass. Each node registers with it."""
RECOVERED = f"{Owner.HEALTH.prefix}the checks pass again"
"""How a node asks the bastion to lift its health hold."""
RETEST = f"{RECOVERED}, but the node needs a test"
"""The same, after a lasting fault or with another driver or GPU."""
REMOVED = f"{Owner.REMOVAL.prefix}removed"
"""The reason of a node that has left the cluster, for as long as Slurm still lists it."""
TERMINATED = "terminated"
"""The detail of the hold on a node that `oci-slurm terminate` has ended."""
NOT_RESPONDING = "Not responding"
KILL_FAILED = "Kill task failed"
"""Slurm's drain when a job outlasts SIGKILL. It replaces whatever reason the node had."""
_MUST_STAY_EMPTY = (
    Owner.REMOVAL,
    Owner.AUTOPILOT,
    Owner.REPLACE,
    Owner.PATCH,
    Owner.REBOOT,
    Owner.CHANGE,
    Owner.SCRATCH,
    Owner.HEALING,
)
# Slurm's own notes on a node that went away. It drops them when slurmd registers again.
_OUTAGES = (NOT_RESPONDING, "Node unexpectedly rebooted")
_OUR_REASONS = (UNTESTED, *(owner.prefix for owner in Owner if owner.prefix))
_REASON_LIMIT = 200
_PASSES_KEPT = 4
_PENDING_SECONDS = 2 * 3600
_LEASE_SECONDS = 900


@dataclass(frozen=True)
class Hold:
    detail: str
    since: float
    kind: Kind = Kind.FAULT


@dataclass(frozen=True)
class Conditions:
    """What a test of a node is evidence about."""

    host: str
    repairs: int = 0
    """How often it has been patched, rebooted or mended. A pass from before the last time is out of date."""
    settings: str = ""
    """A digest of its NCCL settings."""
    standard: str = ""
    """A digest of the test: its floors, image and program. Empty for a pass from the first release."""

    @property
    def from_stack_file(self) -> tuple[str, str]:
        return self.settings, self.standard


@dataclass(frozen=True)
class Lifecycle:
    conditions: Conditions
    holds: dict[Owner, Hold] = field(default_factory=dict)
    passes: tuple[Conditions, ...] = ()
    """What it has passed under and not failed under since, the latest last."""
    passed_at: Optional[float] = None
    on_trial: bool = False
    """The gate has reserved the node, so that Slurm can run its test there and nobody's job."""

    @property
    def has_current_pass(self) -> bool:
        return self.conditions in self.passes

    @property
    def has_failed_kill(self) -> bool:
        return Owner.HEALTH in self.holds and KILL_FAILED in self.holds[Owner.HEALTH].detail

    @property
    def must_stay_empty(self) -> bool:
        """A job that started now would be killed, so not even an admin's resume may let one in."""
        return any(owner in self.holds for owner in _MUST_STAY_EMPTY)


class Seen(NamedTuple):
    """A node as Slurm shows it."""

    drained: bool
    down: bool
    reason: str

    @property
    def by_failed_kill(self) -> bool:
        """In Slurm's own words, to which it may add a job and notes. An admin's may begin the same."""
        return self.drained and bool(re.fullmatch(rf"{KILL_FAILED}( \(JobId=[^)]*\))?( : .*)?", self.reason))

    @property
    def by_admin(self) -> bool:
        """Slurm's other drains, such as "Low RealMemory", count too: only a person can judge those."""
        is_put_down = self.down and self.reason != "" and not self.reason.startswith(_OUTAGES)
        is_ours = self.reason.startswith(_OUR_REASONS) or self.by_failed_kill
        return (self.drained or is_put_down) and not is_ours


def as_reason(owner: Owner, detail: str) -> str:
    return " ".join(f"{owner.prefix}{detail}".split())[:_REASON_LIMIT].rstrip()


def failed_kill(unkillable: list[str]) -> list[str]:
    """What keeps a node out after a failed kill, in the form of a failed health check."""
    return [f"{KILL_FAILED}: {process} has been killed and has not ended" for process in unkillable[:1]]


def drain_reason(node: Lifecycle, requires_pass: bool) -> str:
    """Why Slurm must have the node drained. Empty when it must not."""
    for owner in Owner:
        if owner in node.holds and not (owner is Owner.GATE and node.on_trial):
            return as_reason(owner, node.holds[owner].detail) or "drained by an admin"
    return UNTESTED if requires_pass and not node.has_current_pass and not node.on_trial else ""


def correction(node: Lifecycle, seen: Seen, requires_pass: bool) -> Optional[str]:
    """The reason to drain the node with, empty to undrain it, or None if Slurm is right already."""
    reason = drain_reason(node, requires_pass)
    # Slurm adds its own notes to the end of a reason.
    is_right = seen.drained and seen.reason.startswith(reason) if reason else not seen.drained
    if seen.by_admin:
        # Slurm ends DOWN by itself when slurmd next registers, and so would lift the admin's hold.
        return None if seen.drained or seen.reason.startswith("Reboot") else seen.reason
    return None if is_right else reason


def hold(node: Lifecycle, owner: Owner, detail: str, now: float, kind: Kind = Kind.FAULT) -> Lifecycle:
    since = node.holds[owner].since if owner in node.holds and node.holds[owner].kind is kind else now
    return replace(node, holds={**node.holds, owner: Hold(detail, since, kind)})


def lift(node: Lifecycle, owner: Owner) -> Lifecycle:
    return replace(node, holds={other: held for other, held in node.holds.items() if other is not owner})


def observed(node: Lifecycle, seen: Seen, requires_pass: bool, now: float) -> Lifecycle:
    """Takes in what admins and the node's own health check have done in Slurm."""
    if seen.by_admin:
        return hold(node, Owner.ADMIN, seen.reason, now)
    if seen.by_failed_kill:
        return hold(node, Owner.HEALTH, KILL_FAILED, now)
    # A node that was set up again has registered afresh, and Slurm has forgotten the admin's drain.
    if not seen.reason.startswith(UNTESTED):
        node = lift(node, Owner.ADMIN)
    if seen.reason.startswith(RECOVERED):
        return lift(repaired(node) if seen.reason.startswith(RETEST) else node, Owner.HEALTH)
    if seen.drained and seen.reason.startswith(Owner.HEALTH.prefix):
        return hold(node, Owner.HEALTH, seen.reason.removeprefix(Owner.HEALTH.prefix), now)
    # With validation off no test can lift the gate's hold, so an admin's resume does.
    return node if requires_pass or seen.drained else lift(node, Owner.GATE)


def health_report(seen: Seen, failures: list[str], needs_test: bool = False) -> Optional[str]:
    """The reason that a node's health check drains it with, if any. A node never resumes itself."""
    is_ours = seen.drained and seen.reason.startswith(Owner.HEALTH.prefix)
    is_free = not (seen.drained or seen.by_admin)
    # The bastion has yet to read it, and the node has forgotten it.
    if is_ours and seen.reason.startswith(RETEST):
        return None
    if not failures and needs_test:
        return RETEST if is_ours or is_free else None
    if not failures:
        return RECOVERED if is_ours and not seen.reason.startswith(RECOVERED) else None
    # While the same failure leads, the reason stays, and so does the time that `sinfo -R` shows for it.
    if seen.drained and seen.reason.startswith(as_reason(Owner.HEALTH, failures[0][:100])):
        return None
    return as_reason(Owner.HEALTH, "; ".join(failures)) if is_ours or is_free else None


def new_host(before: Optional[Lifecycle], identity: str, now: float) -> Lifecycle:
    """A node whose set-up starts over. An admin's hold is on the instance, and so outlasts a new image."""
    node = hold(Lifecycle(Conditions(identity)), Owner.SETUP, "under way", now, Kind.PENDING)
    is_same = before and before.conditions.host.partition("/")[0] == identity.partition("/")[0]
    if before and is_same and Owner.ADMIN in before.holds:
        return replace(node, holds={**node.holds, Owner.ADMIN: before.holds[Owner.ADMIN]})
    return node


def configured(node: Lifecycle, settings: str) -> Lifecycle:
    """Going back to settings that the node has passed with makes that pass current again."""
    return _under(node, replace(node.conditions, settings=settings))


def held_to(node: Lifecycle, standard: str) -> Lifecycle:
    """The first standard that a node is given is taken for that of the passes that it has."""
    if node.conditions.standard:
        return _under(node, replace(node.conditions, standard=standard))
    passes = tuple(replace(each, standard=standard) for each in node.passes)
    return replace(node, conditions=replace(node.conditions, standard=standard), passes=passes)


def _under(node: Lifecycle, conditions: Conditions) -> Lifecycle:
    is_new = conditions != node.conditions
    if is_new and Owner.GATE in node.holds and node.holds[Owner.GATE].kind is Kind.SETTINGS_FAULT:
        node = lift(node, Owner.GATE)
    return replace(node, conditions=conditions)


def repaired(node: Lifecycle) -> Lifecycle:
    return replace(node, conditions=replace(node.conditions, repairs=node.conditions.repairs + 1))


def due_again(node: Lifecycle) -> Lifecycle:
    """Has the gate test a failed node once more. With no current pass, it stays closed until then."""
    return lift(repaired(node), Owner.GATE)


def passed(node: Lifecycle, now: float) -> Lifecycle:
    passes = (*(each for each in node.passes if each != node.conditions), node.conditions)
    return replace(lift(node, Owner.GATE), passes=passes[-_PASSES_KEPT:], passed_at=now)


def failed(node: Lifecycle, detail: str, now: float, is_to_blame: bool = True) -> Lifecycle:
    """A node that is to blame loses every pass. One that may only have had bad settings keeps the others.

    Settings that it has passed with, or that came after it had failed, are not the cause.
    """
    has_passed = any(each.from_stack_file == node.conditions.from_stack_file for each in node.passes)
    had_failed = Owner.GATE in node.holds and node.holds[Owner.GATE].kind is Kind.FAULT
    passes = () if is_to_blame else tuple(each for each in node.passes if each != node.conditions)
    kind = Kind.FAULT if has_passed or had_failed else Kind.SETTINGS_FAULT
    return replace(hold(node, Owner.GATE, detail, now, kind), passes=passes)


def trial(node: Lifecycle, is_on: bool) -> Lifecycle:
    return replace(node, on_trial=is_on)


def orphaned(node: Lifecycle) -> Lifecycle:
    """No process is at work on the nodes, so whatever one has left behind ends."""
    holds = {owner: held for owner, held in node.holds.items() if held.kind is not Kind.WAITING}
    return replace(node, holds=holds, on_trial=False)


def lapsed(node: Lifecycle, now: float) -> Lifecycle:
    """The autopilot runs elsewhere, so only its silence can show that it has died."""
    held = node.holds.get(Owner.AUTOPILOT)
    return lift(node, Owner.AUTOPILOT) if held and now - held.since > _LEASE_SECONDS else node


def trouble(node: Optional[Lifecycle], seen: Seen, now: float) -> str:
    """What an admin should hear about the node. Routine work is no trouble, unless Pulumi has left it."""
    if seen.reason.startswith(RECOVERED):
        return ""
    if seen.by_admin or (seen.drained and seen.reason.startswith(Owner.HEALTH.prefix)):
        return seen.reason
    holds = node.holds if node else {}
    for owner in Owner:
        held = holds.get(owner)
        is_routine = held and (
            held.kind is Kind.WAITING or (held.kind is Kind.PENDING and now - held.since < _PENDING_SECONDS)
        )
        if held and not is_routine and owner is not Owner.ADMIN:
            return as_reason(owner, held.detail)
    return seen.reason if seen.down and not holds and not seen.reason.startswith(REMOVED) else ""
