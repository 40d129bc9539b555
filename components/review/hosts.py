"""What a change does to the nodes and the bastion, and which stages it runs."""

from dataclasses import dataclass, field

from ..scripts.contract import disruptions, stages
from ..scripts.contract.hosts import Role
from ..scripts.contract.payloads import Validation
from .change import STAGE, Change, Resource, State, at, mentions
from .text import host_order

# What can happen to a node, from the worst.
FATES = ("terminated", "replaced", "reimaged", "mayBeReimaged", "rebooted", "setUpAgain", "added")


@dataclass
class Hosts:
    nodes: dict[str, list[str]] = field(default_factory=lambda: {fate: [] for fate in (*FATES, "drained")})
    """By fate. `drained` are those whose jobs must end first."""
    bastions: dict[str, str] = field(default_factory=dict)
    """The fate of each that has one."""
    login_nodes: dict[str, str] = field(default_factory=dict)
    scratch_servers: list[str] = field(default_factory=list)
    """The drained nodes that serve /nfs/scratch, which moves away from them."""
    scratch_moves: list[str] = field(default_factory=list)
    """Where a new `storage.scratchOn` takes it from, when no drain does."""
    more_spares: list[str] = field(default_factory=list)
    """The groups that keep more nodes from ordinary jobs."""
    leavers: list[str] = field(default_factory=list)
    """The users who lose their login."""
    waits_for_all: list[tuple[str, str]] = field(default_factory=list)
    """Why every node of a cluster is drained: a verb, and its object."""
    retested: list[str] = field(default_factory=list)
    """The groups whose passes go out of date."""
    elastic_drained: list[str] = field(default_factory=list)
    """The groups where the edit disturbs elastic nodes. A stack file does not say which of those run."""
    dropped_groups: list[str] = field(default_factory=list)
    will_run: list[str] = field(default_factory=list)
    may_run: list[str] = field(default_factory=list)


def hosts(change: Change) -> Hosts:
    affected = Hosts()
    fates: dict[str, str] = {}
    for urn, operation in change.operations.items():
        old, new = change.before.resources.get(urn), change.after.resources.get(urn)
        host = new or old
        if host and host.roles and (fate := _fate(operation, old, new, urn in change.uncertain)):
            others = affected.bastions if Role.GATEWAY in host.roles else affected.login_nodes
            (fates if host.is_node else others)[change.label(host.name)] = fate
    # A preview lists its steps in a different order each time.
    commands = [new for _, new in change.touched("create", "update", "replace") if new and new.type == STAGE]
    for command in sorted(commands, key=_stage_order):
        (affected.may_run if command.urn in change.uncertain else affected.will_run).append(
            change.label(command.name)
        )

    for cluster in change.clusters:
        before, after = (state.payload(cluster, stages.DRAIN) for state in (change.before, change.after))
        if not before or not after:
            continue
        old_prints, new_prints = before.nodes, after.nodes
        names = {n: change.label(f"{cluster}-{n}") for n in old_prints if new_prints.get(n) != old_prints[n]}
        # An earlier update may have wanted a node that it could not launch.
        running = {change.label(node.name) for node in change.before.nodes}
        leaving = {
            node: name
            for node, name in names.items()
            if name in running and fates.get(name) != "mayBeReimaged"
        }
        affected.nodes["drained"] += leaving.values()
        for name in leaving.values():
            fates.setdefault(name, "setUpAgain")
        server = change.scratch_server
        if server is None:
            server = _likely_scratch_server(change.before, cluster, list(old_prints))
        if server in leaving and after.scratch.enabled:
            affected.scratch_servers.append(leaving[server])
        elif after.scratch.enabled and after.scratch.on == ("bastion" if server else "node"):
            is_edited = before.scratch != after.scratch
            affected.scratch_moves += [server or "the bastion"] * is_edited
        affected.more_spares += _more_spares(change, cluster)
        affected.elastic_drained += _elastic_drained(change, cluster)
        affected.leavers += _leavers(change, cluster)
        if reasons := _reasons_to_wait_for_all(change, cluster):
            affected.waits_for_all += reasons
            affected.nodes["drained"] += [
                change.label(f"{cluster}-{n}") for n in old_prints if n not in leaving
            ]
        affected.retested += _retested(change, cluster)
        groups = [{*state.summaries[cluster].groups} for state in (change.before, change.after)]
        affected.dropped_groups += sorted(groups[0] - groups[1] - {"gpu"})
    for name, fate in fates.items():
        affected.nodes[fate].append(name)
    for members in affected.nodes.values():
        members.sort(key=host_order)
    return affected


def _more_spares(change: Change, cluster: str) -> list[str]:
    old, new = (state.payload(cluster, stages.HEALING) for state in (change.before, change.after))
    had = old.spares if old else {}
    return [group for group, count in new.spares.items() if count > had.get(group, 0)] if new else []


def _elastic_drained(change: Change, cluster: str) -> list[str]:
    old, new = (state.payload(cluster, stages.POLICY) for state in (change.before, change.after))
    drain = change.after.payload(cluster, stages.DRAIN)
    if not (old and new and drain):
        return []
    if _reasons_to_wait_for_all(change, cluster):
        return list(old.elastic)
    staying = {*drain.nodes, *new.elastic_nodes}
    return [
        name
        for name, group in old.elastic.items()
        if not staying.issuperset(group.names)
        or (name in new.elastic and new.elastic[name].fingerprint != group.fingerprint)
    ]


def _leavers(change: Change, cluster: str) -> list[str]:
    old, new = (state.payload(cluster, stages.PEOPLE) for state in (change.before, change.after))
    is_hidden = mentions(change.hidden, "users")
    return sorted(old.users.keys() - new.users.keys()) if old and new and not is_hidden else []


def _retested(change: Change, cluster: str) -> list[str]:
    old, new = (state.payload(cluster, stages.VALIDATION) for state in (change.before, change.after))
    if not (old and new and new.enabled):
        return []
    # The first release's passes name no standard, and count for the first that they are given.
    has_standard = not change.before.is_from_first_release(cluster, stages.VALIDATION)

    def tested_with(gate: Validation, name: str) -> object:
        group = gate.groups[name]
        return group.gpus and (group.nccl_conf, has_standard and gate.standard(name))

    kept = [name for name in new.groups if name in old.groups]
    return [name for name in kept if not old.enabled or tested_with(old, name) != tested_with(new, name)]


def _stage_order(command: Resource) -> tuple[int, str]:
    if command.stage:
        return stages.STAGES.index(command.stage), command.name
    return -1 if command.name.endswith(stages.HOST_KEY) else len(stages.STAGES), command.name


def _fate(operation: str, old: Resource | None, new: Resource | None, uncertain: bool) -> str | None:
    if not old or not new or operation == "replace":
        return "added" if not old else "replaced" if operation == "replace" else "terminated"
    if at(old.inputs, "sourceDetails", "sourceId") != at(new.inputs, "sourceDetails", "sourceId"):
        return "mayBeReimaged" if uncertain else "reimaged"
    sizes = [
        (host.shape, at(host.inputs, "shapeConfig", "ocpus"), at(host.inputs, "shapeConfig", "memoryInGbs"))
        for host in (old, new)
    ]
    return "rebooted" if sizes[0] != sizes[1] else None


def _reasons_to_wait_for_all(change: Change, cluster: str) -> list[tuple[str, str]]:
    states, reasons = (change.before, change.after), []
    old_slurm, new_slurm = (state.payload(cluster, stages.CONTROLLER) for state in states)
    if old_slurm and new_slurm:
        reasons.append(
            ("changes", disruptions.changed_settings(old_slurm.job_critical, new_slurm.job_critical))
        )
    old_storage, new_storage = (state.payload(cluster, stages.STORAGE) for state in states)
    if new_storage:
        reasons.append(("takes away", disruptions.removed_folders(old_storage, new_storage)))
    return [reason for reason in reasons if reason[1]]


def _likely_scratch_server(state: State, cluster: str, nodes: list[str]) -> str | None:
    """The node that a first deploy makes the scratch server."""
    storage = state.payload(cluster, stages.STORAGE)
    if not storage or not storage.scratch.enabled or storage.scratch.on != "node":
        return None
    with_drives = [n for n in nodes if storage.nvme_disks.get(n.rpartition("-")[0])]
    return min(with_drives or nodes, default=None)
