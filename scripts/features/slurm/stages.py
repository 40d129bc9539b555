"""The controller first, and then slurmd and pyxis on the nodes."""

from __future__ import annotations

import base64
from pathlib import Path

from ... import slurm
from ...contract import disruptions, stages
from ...contract.encoding import digest
from ...contract.lifecycle import UNTESTED
from ...contract.payloads import Controller, Nothing, Pyxis, Slurm
from ...engine import bastion, drain, kept
from ...engine.common import say
from ...engine.fanout import Fanout
from ...engine.records import NodeRecord, Records
from ...engine.run import runs, sets_up_nodes
from ...engine.steps import Inputs, inputs_from
from ...layout import JOB_FOLDERS, SECRETS
from ..storage import scratch
from . import gres, leftovers, partitions, placeholders, topology, upgrade


def _munge_key() -> dict[str, str]:
    return {"munge.key": base64.b64encode(Path(SECRETS, "munge.key").read_bytes()).decode()}


@runs(stages.CONTROLLER)
def controller(payload: Controller) -> Nothing:
    upgrade.begin(payload.slurm.release)
    steps = "database build-slurm prepare-upgrade munge slurmdbd slurmctld build-pyxis pyxis"
    steps += " dump-timer limit-logins job-queue"
    can_have_tree = topology.suits(payload.slurm.release)
    records, last = Records.load(), kept.last_payload(stages.CONTROLLER)
    settings = disruptions.changed_settings(last.job_critical if last else None, payload.job_critical)
    if settings and records.nodes:
        if "slurm.confinement" in settings:
            # `drain` will move scratch off the nodes. If there is no room, this is the time to say so.
            scratch.plan_to_leave(records, records.nodes, kept.payload_of(stages.DRAIN).scratch, False)
        with drain.whole_cluster(records, settings):
            drain.hold_until(stages.SLURM, records, records.nodes.values())
    bastion.run_steps("controller", steps, payload, _munge_key(), CAN_HAVE_TREE=can_have_tree)
    return Nothing()


@sets_up_nodes(stages.SLURM)
def slurmd(payload: Slurm, fanout: Fanout) -> Nothing:
    last = kept.last_payload(stages.SLURM)
    settings = disruptions.changed_settings(last.job_critical if last else None, payload.job_critical)
    with drain.whole_cluster(fanout.records, settings):
        _set_up_slurmd(payload, fanout)
    leftovers.release_jobs_that_did_not_fit()
    for sentence in leftovers.stranded_jobs(payload.groups):
        say(f"warning: {sentence}")
    return Nothing()


def _set_up_slurmd(payload: Slurm, fanout: Fanout) -> None:
    for_all = inputs_from(payload, _munge_key(), UNTESTED=UNTESTED, JOB_FOLDERS=JOB_FOLDERS)
    fanout.run(
        "slurm-install", "munge install-slurmd", lambda n: for_all | inputs_from(payload.groups[n.group])
    )

    nodes = fanout.records.nodes.values()
    sized = [node for node in nodes if "cpus" in node.facts]
    # While undoing, a group of the failed edit keeps its partition.
    groups = {*payload.groups, *(node.group for node in nodes)}
    sizes: dict[str, list[partitions.NodeSize]] = {name: [] for name in groups}
    for node in sized:
        sizes[node.group].append(
            partitions.NodeSize(*(int(node.facts[k]) for k in ("cpus", "memory", "gpus")))
        )
    places = {node.name: topology.place(node.group, node.facts) for node in sized}
    elastic = fanout.policy.elastic
    placeholders.note_sizes(fanout.records, elastic)
    for name, group in elastic.items():
        places |= dict.fromkeys(map(placeholders.name_for, group.names), topology.place(name, {}))
        if name in sizes and (size := placeholders.measured(fanout.records, name, group)):
            sizes[name].append(partitions.NodeSize(size.cpus, size.memory_mb, group.gres.gpus))
    switches = topology.render(places) if topology.suits(payload.slurm.release) else ""
    retired = leftovers.retired_partitions({*groups, partitions.DEFAULT})
    files = {"partitions.conf": partitions.render(sizes, bool(switches), retired), "topology.conf": switches}
    bastion.run_steps("slurm", "partitions", files)
    placeholders.add(fanout.records, elastic, [n.name for n in fanout.nodes if "slurmd" not in n.done])

    def inputs(node: NodeRecord) -> Inputs:
        group = payload.groups[node.group]
        gres_conf = {
            "gres.conf": gres.render(group.gpu_type, group.gpus, node.facts.get("gpu-cores", "").split())
        }
        return for_all | inputs_from(group, files, gres_conf, GROUP=node.group, MEMORY=node.facts["memory"])

    # A new host registers afresh, with the hardware that it has. Its old record stays until now, since the
    # controller ends a queued job whose node it does not find when it reads its config.
    states = slurm.nodes()
    for node in fanout.nodes:
        if "slurmd" not in node.done and not node.admitted and node.name in states:
            slurm.delete(node.name)
    fanout.run("slurm", "slurmd node-logins job-queue", inputs)
    upgrade.note_progress()

    near_cores = {node.name: node.facts["gpu-cores"] for node in fanout.nodes if node.facts.get("gpu-cores")}
    if switches or near_cores:
        # The controller puts a node on its switch only while it reads its config, and only if it knows it.
        # Nor does it take new cores for a known node's GPUs at any other time.
        in_slurm = slurm.nodes()
        registered = [(node.identity, node.fingerprint) for node in sized if node.name in in_slurm]
        bastion.run_steps("slurm", "topology", MEMBERS=digest(switches, registered, near_cores))
    placeholders.remove(fanout.records, elastic)


@sets_up_nodes(stages.PYXIS)
def pyxis(payload: Pyxis, fanout: Fanout) -> Nothing:
    fanout.run("pyxis", "pyxis", lambda _: inputs_from(payload))
    return Nothing()
