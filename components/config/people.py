"""The sections that say who uses the cluster, how much of it they get, and how they hear from it."""

from collections import Counter
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from ..scripts.layout import OWN_ACCOUNT
from . import values as v
from .section import Section
from .systems import LOGIN_USERS

DEFAULT_ACCOUNT = "users"
# Of the 16 in an NFS request, one is the user's own and one may be the admins'.
_MOST_GROUPS = 14

_SlurmName = Annotated[
    str,
    v.matching(
        r"[a-z][a-z0-9_-]{0,31}",
        "is not a name that Slurm keeps as typed. Use lower-case letters, digits, '_' and '-'.",
    ),
]
AccountName = Annotated[_SlurmName, v.none_of(("root", OWN_ACCOUNT), "is taken. Choose another name.")]
QosName = Annotated[_SlurmName, v.none_of(("normal",), "is Slurm's own, for the admin. Choose another name.")]
Address = Annotated[
    str, v.matching(r"[\w.+=%'&~/-]+@[\w.-]+", "is not a mail address. Write it like ada@example.com.")
]
Hours = Annotated[int, Field(ge=0, le=10**9)]
Gpus = Annotated[int, Field(ge=0, le=10**6)]


class Share(Section):
    fair_share: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """Its weight against its siblings, each of which has 1 by default."""
    gpu_hours: Hours | None = None
    """Its budget for each slurm.budgetPeriod."""
    cpu_hours: Hours | None = None
    """The same for CPUs, counting each thread."""
    max_gpus: Gpus | None = None
    """How many GPUs it may hold at once."""


class User(Share):
    uid: Annotated[int, Field(ge=2000, lt=60000)]
    """The same on every host, from 2000. It owns the user's files, so it cannot change."""
    ssh_keys: v.PublicKeys = ()
    """Public keys that log in as this user."""
    admin: bool = False
    """Gives sudo on every host, a login on every node, and Slurm's administrator rights."""
    account: AccountName = DEFAULT_ACCOUNT
    """The Slurm account that pays: `users`, or one under accounts."""
    partitions: Annotated[tuple[v.GroupName, ...], v.AsList] = ()
    """The partitions they may use; by default all. The user's own limits then count for each separately."""
    qos: Annotated[tuple[QosName, ...], v.AsList] = ()
    """The QOS they may use, the first being their default. By default all, with `medium` first."""
    containers: Annotated[tuple[v.ContainerName, ...], v.AsList] = ()
    """Names from containers, to preload for them."""
    quota: v.Quota | None = None
    """How much of the data volume they may fill. By default storage.userQuota."""
    email: Address | None = None
    """Where their job mail goes when a job gives no --mail-user."""


class Group(Section):
    example = "{gid: 3001, members: [ada, bo]}"

    gid: Annotated[int, Field(ge=2000, lt=60000)]
    """From 2000, and no user's uid. It owns the group's files, so it cannot change."""
    members: Annotated[tuple[v.UserName, ...], v.AsList] = ()
    """Who shares /nfs/cluster/projects/NAME."""


def require_groups_apart(groups: dict[str, Group], users: dict[str, User]) -> None:
    """Each user has a group of their own, with their name and their uid."""
    owners = {user.uid: name for name, user in users.items()}
    for name, group in groups.items():
        if name in users:
            raise ValueError(f"has {name}, which is also a user. Give the group another name.")
        if (owner := owners.setdefault(group.gid, name)) != name:
            raise ValueError(f"gives {name} the number {group.gid}, which {owner} has. Choose another gid.")
        if unknown := set(group.members) - {*users, *LOGIN_USERS.values()}:
            raise ValueError(f"puts {min(unknown)} in {name}, who has no account. Add them under users.")
    for member, count in Counter(name for group in groups.values() for name in {*group.members}).items():
        if count > _MOST_GROUPS:
            raise ValueError(f"puts {member} in {count} groups. NFS carries {_MOST_GROUPS}: merge some.")


class Qos(Section):
    max_time: Annotated[v.Deadline, v.deadline_within("1m", "36500d")] | None = None
    """A job's longest time, and its time limit when it asks for none."""
    priority: Annotated[int, Field(ge=0, le=10**6)] | None = None
    """Jobs of a higher one start first."""
    max_gpus_per_user: Gpus | None = None
    """How many GPUs one user may hold at once in this QOS."""
    preemptible: bool | None = None
    """Its jobs are requeued when a job of another QOS needs their nodes."""
    grace_time: Annotated[v.Deadline, v.deadline_within("0s", "1h")] | None = None
    """How long a preempted job has between its warning signal and its end. 2 minutes by default."""
    charge: Annotated[float, Field(ge=0, le=100)] | None = None
    """What its hours count for in budgets and fair share. 1 by default."""


STANDARD_QOS = {
    "interactive": Qos(max_time=4 * 3600, priority=100, max_gpus_per_user=8),
    "medium": Qos(max_time=2 * 86400, priority=50),
    "long": Qos(max_time=14 * 86400, priority=10),
    "preemptible": Qos(max_time=2 * 86400, priority=0, preemptible=True, charge=0.25),
}


class Mail(Section):
    relay: (
        Annotated[
            str,
            v.matching(
                r"smtps?://[\w.-]+(:\d{1,5})?",
                "is not a relay without a login. Write it like smtp://smtp.example.com:587.",
            ),
        ]
        | None
    ) = None
    """smtp://HOST:PORT, which uses STARTTLS when offered, or smtps://. Without it no mail is sent."""
    sender: Address | None = None
    """The From address."""
    login: Annotated[str, v.matching(r"[!-~]+", "is not a login. Give it without spaces.")] | None = None
    """With the secret smtpPassword. It is sent only over TLS."""
    alerts_to: Annotated[tuple[Address, ...], v.AsList] = ()
    """Who hears when a node drains or a disk fills."""

    @field_validator("sender")
    @classmethod
    def _relay_has_a_sender(cls, sender: str | None, info: ValidationInfo) -> str | None:
        if info.data.get("relay") and not sender:
            raise ValueError("is needed with mail.relay. Give an address that the relay accepts.")
        return sender

    @field_validator("alerts_to")
    @classmethod
    def _alerts_have_a_relay(cls, addresses: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if addresses and info.data.get("relay", "it has an error of its own") is None:
            raise ValueError("needs a relay to send through. Set mail.relay.")
        return addresses
