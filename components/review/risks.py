"""What `pulumi up` would refuse, and what a reviewer should know though no rule forbids it."""

import math
from collections.abc import Iterator

from ..config.effects import effect_of
from ..scripts.contract import stages
from ..scripts.contract.payloads import Accounting
from ..scripts.features.people import names
from ..scripts.features.slurm import upgrade
from .change import Change, at, number
from .hosts import Hosts
from .text import Text, host_list, text


def _slurm_changes(change: Change) -> Iterator[tuple[str, str, str]]:
    """For each cluster that changes its major release: the old, the new, and why it cannot, if it cannot."""
    for cluster in change.clusters:
        old, new = (state.payload(cluster, stages.CONTROLLER) for state in (change.before, change.after))
        if old and new and old.slurm.release[:5] != new.slurm.release[:5]:
            releases = old.slurm.release, new.slurm.release
            yield *releases, upgrade.refusal(*releases, {}, [])


def refusals(change: Change) -> list[Text]:
    """The program's own, and those that preflight and the hosts find only by asking."""
    found = list(change.refusals)
    shrunk: dict[tuple[float, float], list[str]] = {}
    leaving_rdma = []
    for old, new in change.updated():
        for path in (("sizeInGbs",), ("sourceDetails", "bootVolumeSizeInGbs")):
            was, now = number(at(old.inputs, *path)), number(at(new.inputs, *path))
            if was and now and now < was:
                shrunk.setdefault((was, now), []).append(change.label(new.name))
        if old.is_node and old.inputs.get("computeClusterId") and not new.inputs.get("computeClusterId"):
            leaving_rdma.append(change.label(new.name))
    found += [
        text(
            f"A volume cannot shrink: that of {{}} has {was:g} GB, and this asks for {now:g}.",
            host_list(labels),
        )
        for (was, now), labels in shrunk.items()
    ]
    if leaving_rdma:
        found.append(text("{} cannot leave the RDMA network. Rename the group.", host_list(leaving_rdma)))
    for *_, why in _slurm_changes(change):
        if why:
            found.append(text("Slurm's release cannot change: {}", " ".join(why.split())))
    for cluster in change.clusters:
        before, after = (state.payload(cluster, stages.PEOPLE) for state in (change.before, change.after))
        if before and after and not change.unread:
            found += [text("{}", why) for why in names.refusals(names.owners(after), names.owners(before))]
    return found


def data_at_risk(change: Change, hosts: Hosts) -> Iterator[Text]:
    """Besides the volumes and file systems that the rule `data-loss` names."""
    gone = [*hosts.nodes["terminated"], *hosts.nodes["replaced"]]
    for server in hosts.scratch_servers:
        when = "is dead" if change.after.nodes else "is dead, or if the data volume has no room for it"
        yield text(f"All of {{}} is lost if {{}} {when}.", "/nfs/scratch", server)
    for cluster in change.clusters:
        before, after = (state.payload(cluster, stages.STORAGE) for state in (change.before, change.after))
        if before and after and before.scratch.enabled and not after.scratch.enabled:
            yield text("The files of {} are hidden. If a node has them, they go with it.", "/nfs/scratch")
    if gone:
        yield text("The boot volume and {} of {} are lost.", "/mnt/localdisk", host_list(gone))
    if reimaged := hosts.nodes["reimaged"]:
        yield text(
            "The boot volume of {} is lost. Do not count on {} there.", host_list(reimaged), "/mnt/localdisk"
        )
    for name, fate in (hosts.bastions | hosts.login_nodes).items():
        if fate in ("reimaged", "replaced", "terminated"):
            yield text("The boot volume of {} is lost. Homes and accounting are not on it.", name)
    own_stores = {store.name for store in change.before.of_kind("FileSystem")}
    for old in change.lost():
        if old.kind == "Export" and old.name.removesuffix("-export") not in own_stores:
            yield text(
                "The adopted file system at {} is no longer served. Its files stay.", old.inputs.get("path")
            )
        elif old.kind == "VolumeBackupPolicyAssignment" and old.urn not in change.after.resources:
            yield text("The data volume is no longer backed up.")
    was = change.before.summaries
    for cluster, summary in change.after.summaries.items():
        if not summary.retain and (cluster not in was or was[cluster].retain):
            yield text("{} is false: {} will delete the data.", "storage.retain", "pulumi destroy")


def _preemptible(accounting: Accounting) -> set[str]:
    return {qos for each in accounting.entities.values() for qos in each.get("Preempt", "").split(",") if qos}


def _sharing_changes(change: Change) -> Iterator[Text]:
    for cluster in change.clusters:
        old, new = (state.payload(cluster, stages.ACCOUNTING) for state in (change.before, change.after))
        for name in sorted(_preemptible(new) - _preemptible(old)) if old and new else ():
            if old and f"qos {name}" in old.entities:
                yield text("Jobs in the QOS {}, also those that run now, can be preempted.", name)
        before, after = (state.payload(cluster, stages.PEOPLE) for state in (change.before, change.after))
        for name, user in after.users.items() if before and after and not change.unread else ():
            was = before and before.users.get(name)
            if was and user.quota_gb and user.quota_gb < (was.quota_gb or math.inf):
                yield text(f"{{}} can write nothing while they have over {user.quota_gb} GB.", name)


def cautions(change: Change) -> Iterator[Text]:
    yield from change.warnings
    for key in sorted(change.unread_edits if change.before.resources else ()):
        try:
            effect = effect_of(key).value
        except KeyError:
            effect = "Not known"
        yield text(f"{{}} is encrypted and was set again. If its value changed: {effect.lower()}.", key)
    for installed, wanted, why_not in _slurm_changes(change):
        if not why_not:
            yield text(
                "Slurm is upgraded from {} to {}. Jobs go on, but it cannot be undone.", installed, wanted
            )
    yield from _sharing_changes(change)
    if not change.before.summaries:
        return
    old, new = change.before.settings, change.after.settings
    looser = [f"allow {rule}" for rule in new.allow if rule not in old.allow]
    looser += [f"requiredTags without {tag}" for tag in old.required_tags if tag not in new.required_tags]
    for key, was, now in (
        ("maxUsdPerHour", old.max_usd_per_hour, new.max_usd_per_hour),
        ("maxUsdPerMonth", old.max_usd_per_month, new.max_usd_per_month),
    ):
        if was is not None and (now is None or now > was):
            looser.append(f"{key} {was:.10g} to {'none' if now is None else format(now, '.10g')}")
    if looser and change.after.summaries:
        yield text("This change loosens the rules that judge it: {}.", ", ".join(looser))
    groups = change.before.groups
    repriced = any(
        name in groups
        and groups[name].shape == group.shape
        and groups[name].usd_per_hour != group.usd_per_hour
        for name, group in change.after.groups.items()
    )
    if change.after.summaries and (repriced or old.prices != new.prices):
        yield text("This change edits the prices that its estimate uses.")
