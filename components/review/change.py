"""A stack before and after an update. Stack files, a preview and the policy pack all come down to this."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network
from typing import Any, Literal, cast

from ..config.review import Prices, Review
from ..config.summary import GroupSummary, Summary
from ..scripts.contract.encoding import Unreadable, decode
from ..scripts.contract.hosts import Role, roles_of
from ..scripts.contract.stages import AnyStage, Payload, Stage, stage_of
from ..scripts.migrations import payloads_v1
from .text import Text

CLUSTER = "oci-slurm:index:GpuCluster"
STAGE = "command:remote:Command"
# How the engine writes a value that only the update can supply.
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"

Operation = Literal["create", "update", "replace", "delete"]


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def number(value: Any) -> float | None:
    """OCI's provider takes some numbers as text."""
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if 0 <= found < 1e12 else None


@dataclass(frozen=True)
class Resource:
    urn: str
    type: str
    inputs: Mapping[str, Any]
    retained: bool = False

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[-1]

    @property
    def kind(self) -> str:
        """Such as Instance, for a resource of OCI's."""
        return self.type.rpartition(":")[2] if self.type.startswith("oci:") else ""

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return roles_of(self.type, self.inputs)

    @property
    def is_node(self) -> bool:
        return Role.COMPUTE in self.roles

    @property
    def shape(self) -> str:
        return str(self.inputs.get("shape"))

    @property
    def stage(self) -> AnyStage | None:
        return stage_of(self.name) if self.type == STAGE else None


@dataclass(frozen=True)
class State:
    resources: dict[str, Resource] = field(default_factory=dict)
    """By URN."""

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for resource in self.resources.values() if resource.kind in kinds]

    @cached_property
    def nodes(self) -> list[Resource]:
        return [resource for resource in self.resources.values() if resource.is_node]

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """By the component's name."""
        clusters = [resource for resource in self.resources.values() if resource.type == CLUSTER]
        return {
            cluster.name: Summary.model_validate(cluster.inputs.get("summary", {})) for cluster in clusters
        }

    @cached_property
    def groups(self) -> dict[str, GroupSummary]:
        """By what their nodes' resource names start with."""
        return {
            f"{cluster}-{name}": group
            for cluster, summary in self.summaries.items()
            for name, group in summary.groups.items()
        }

    @cached_property
    def settings(self) -> Review:
        """The stack's rules. Of several clusters' settings, the strictest count."""
        each = [summary.review for summary in self.summaries.values()] or [Review()]
        hourly = [own.max_usd_per_hour for own in each if own.max_usd_per_hour is not None]
        monthly = [own.max_usd_per_month for own in each if own.max_usd_per_month is not None]
        return Review(
            allow=tuple(rule for rule in each[0].allow if all(rule in own.allow for own in each)),
            required_tags=tuple(dict.fromkeys(tag for own in each for tag in own.required_tags)),
            max_usd_per_hour=min(hourly, default=None),
            max_usd_per_month=min(monthly, default=None),
            prices=next((own.prices for own in each if own.prices != Prices()), Prices()),
        )

    @cached_property
    def _inputs(self) -> dict[str, dict[str, Any]]:
        """Each cluster's stages' standard input, unless that is secret or not known yet."""
        inputs: dict[str, dict[str, Any]] = {}
        for resource in self.resources.values():
            if stage := resource.stage:
                with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
                    data = dict(json.loads(resource.inputs["stdin"]))
                    inputs.setdefault(resource.name.removesuffix(f"-{stage.name}"), {})[stage.name] = data
        return inputs

    def is_from_first_release(self, cluster: str, stage: Stage[Any, Any]) -> bool:
        inputs = self._inputs.get(cluster, {})
        return stage.name in inputs and "version" not in inputs[stage.name]

    def payload(self, cluster: str, stage: Stage[Payload, Any]) -> Payload | None:
        inputs = self._inputs.get(cluster, {})
        with contextlib.suppress(Unreadable):
            if "version" in inputs.get(stage.name, {}):
                return decode(stage.payload, inputs[stage.name])
        old = {name: data for name, data in inputs.items() if "version" not in data}
        return cast(Payload | None, payloads_v1.convert(old).get(stage.name))


@dataclass
class Change:
    stack: str
    before: State
    after: State
    operations: dict[str, Operation] = field(default_factory=dict)
    """By URN, for each resource that the update touches."""
    uncertain: set[str] = field(default_factory=set)
    """The URNs of those that it may leave alone after all."""
    refusals: list[Text] = field(default_factory=list)
    """Why `pulumi up` would stop."""
    hidden: set[str] = field(default_factory=set)
    """Config keys, without their namespace, whose values are encrypted and must not be shown."""
    unread: set[str] = field(default_factory=set)
    """Those for which a stand-in took the place of an encrypted value."""
    unread_edits: set[str] = field(default_factory=set)
    """Those of the unread that the change sets again."""
    stand_in_ranges: set[IPv4Network] = field(default_factory=set)
    """Placeholders for an `adminCidrs` that is not set."""
    scratch_server: str | None = None
    """The node that serves /nfs/scratch, if the stack's state says. Empty for the bastion."""
    warnings: list[Text] = field(default_factory=list)
    """What preflight found in the account."""
    notes: list[Text] = field(default_factory=list)

    def touched(self, *operations: Operation) -> Iterator[tuple[Resource | None, Resource | None]]:
        for urn, operation in self.operations.items():
            if operation in operations:
                yield self.before.resources.get(urn), self.after.resources.get(urn)

    def updated(self) -> Iterator[tuple[Resource, Resource]]:
        return ((old, new) for old, new in self.touched("update") if old and new)

    def lost(self) -> Iterator[Resource]:
        return (old for old, _ in self.touched("delete", "replace") if old)

    @property
    def clusters(self) -> list[str]:
        return sorted({*self.before.summaries, *self.after.summaries})

    def label(self, name: str) -> str:
        """A resource's name as its cluster's users know it. Among several clusters it keeps its prefix."""
        return name.removeprefix(f"{self.clusters[0]}-") if len(self.clusters) == 1 else name


def mentions(keys: set[str], *patterns: str) -> list[str]:
    """The keys that are, hold or lie within one of the dotted `patterns`, where * is any name."""
    return sorted(
        key
        for key in keys
        if any(
            all(part in (own, "*") for own, part in zip(key.split("."), pattern.split("."), strict=False))
            for pattern in patterns
        )
    )
