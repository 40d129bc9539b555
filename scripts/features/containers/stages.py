"""The bastion imports and builds once. The nodes then unpack what it has made."""

from __future__ import annotations

from functools import partial

from ...contract import lifecycle, stages
from ...contract.encoding import digest
from ...contract.payloads import Builds, Containers, Enroot, Nothing
from ...engine import bastion, lifecycles, relay, ssh
from ...engine.fanout import Fanout
from ...engine.job import Job, Result
from ...engine.records import NodeRecord
from ...engine.run import runs, sets_up_nodes
from ...engine.steps import Inputs, inputs_from


def runtime_inputs(runtime: Enroot) -> Inputs:
    return inputs_from(runtime, {"users": "".join(f"{name}\n" for name in runtime.user_names)})


@runs(stages.BUILDS)
def builds(payload: Builds) -> Nothing:
    steps = "fetch-enroot enroot user-folders import-images build-nccl-tests housekeeping"
    images = [
        " ".join([image, file, *payload.readers.get(image, ())]) for image, file in payload.images.items()
    ]
    files = {"images": "".join(f"{line}\n" for line in images), "preloads": ""}
    bastion.run_steps("builds", steps, payload, runtime_inputs(payload.runtime), files, HAS_GPUS=False)
    return Nothing()


@sets_up_nodes(stages.CONTAINERS)
def containers(payload: Containers, fanout: Fanout) -> Nothing:
    for_all = runtime_inputs(payload.runtime)
    preloads = {
        name: "".join(
            f"{user} {each.name} {each.image_file}\n"
            for each in group.preloads
            for user in (*each.users, *["*"] * each.is_for_all)
        )
        for name, group in payload.groups.items()
    }

    def inputs(node: NodeRecord) -> Inputs:
        group = payload.groups[node.group]
        nccl_conf = group.nccl_conf_on_planes if int(node.facts.get("planes", 1)) > 1 else group.nccl_conf
        sources = "".join(f"{each.image_file} {each.image}\n" for each in group.preloads if each.image)
        files = {"nccl.conf": nccl_conf, "preloads": preloads[node.group], "sources": sources}
        return for_all | inputs_from(files, HAS_GPUS=group.has_gpus)

    def unpack(node: NodeRecord, job: Job) -> Result:
        result = ssh.run_job(node, job)
        if not result.failure:
            result.facts["preloads"] = preloads[node.group]
        return result

    # Before the settings reach a node, so that no job starts with settings that have not been tested.
    with lifecycles.editing() as current:
        for node in fanout.nodes:
            if payload.groups[node.group].has_gpus:
                settings = digest(inputs(node)["nccl.conf"])
                current.apply([node.name], partial(lifecycle.configured, settings=settings))
    fanout.run("containers", "enroot user-folders container-devices housekeeping", inputs)
    receivers: dict[str, list[NodeRecord]] = {}
    for node in fanout.nodes:
        for image in images_to_unpack(node, preloads[node.group]):
            receivers.setdefault(image, []).append(node)
    for image, nodes in receivers.items():
        relay.deliver(image, nodes, fanout.patience)
    fanout.run("preload", "preload", inputs, unpack)
    return Nothing()


def images_to_unpack(node: NodeRecord, preloads: str) -> list[str]:
    """Each line of `preloads` is "USER NAME IMAGE". The user `*` is everyone else."""
    missing = set(preloads.splitlines()) - set(node.facts.get("preloads", "").splitlines())
    return sorted({line.split()[2] for line in missing})
