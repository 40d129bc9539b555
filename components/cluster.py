"""The whole resource graph. docs/architecture.md draws it."""

import json
from functools import partial
from typing import Any

import pulumi

from .bootstrap.attached_jobs import replacing, wait_for_attached_jobs, wait_until_empty
from .bootstrap.deployment import Deployment
from .bootstrap.fleet import behind_in, order_for, with_fleet
from .bootstrap.immutable_settings import unchanged_foundations, with_image
from .bootstrap.revision import revision_of
from .bootstrap.sizing import waves_warning
from .bootstrap.ssh_agent import prepare_agent_socket
from .bootstrap.walk import StageWalk
from .cloud.bastion import Bastion
from .cloud.existing_network import ExistingNetwork
from .cloud.file_storage import FileStorage
from .cloud.hosts import images_running
from .cloud.images import Images
from .cloud.login_nodes import LoginNodes
from .cloud.network import Network
from .cloud.nodes import GpuNodes, Node, RdmaNetwork
from .cloud.preflight import preflight
from .cloud.resolve import resolved
from .cloud.retention import kept_on_destroy
from .cloud.site import Site
from .cloud.storage import Storage
from .cloud.teardown import Teardown
from .config import ClusterConfig
from .config.load import default_cluster_name
from .config.summary import cluster_inputs
from .scripts.contract import stages
from .scripts.contract.encoding import dumps
from .scripts.contract.hosts import NODE_ROLES, Host
from .scripts.contract.monitoring import launch_time


class GpuCluster(pulumi.ComponentResource):
    """A Slurm cluster whose last resource proves, with NCCL, that it works.

    Each child's type, name and parent are its identity in users' state: changing one replaces it.
    """

    outputs: dict[str, Any]
    """What the program exports. docs/deploy.md describes each."""

    def __init__(self, name: str, config: ClusterConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        revision = revision_of(config)
        order = order_for(name, revision)
        inputs = cluster_inputs(config) | {"revision": pulumi.Output.secret(revision)}
        super().__init__("oci-slurm:index:GpuCluster", name, inputs, opts)
        cluster_name = config.cluster_name or default_cluster_name(pulumi.get_stack())
        prepare_agent_socket(config.ssh_private_key is not None)
        config = resolved(config, self)
        site = Site(
            cluster_name, config.compartment_id, config.availability_domain, config.tags, config.defined_tags
        )
        config, fleet = with_fleet(name, config, order, partial(images_running, site, self), self)
        # Before the fixed settings are stored, so that a first deploy can still follow its advice.
        survey = preflight(site, config, self, name)
        if waves := waves_warning(len(config.nodes), pulumi.runtime.settings.SETTINGS.parallel):
            pulumi.log.warn(waves)
        foundations = unchanged_foundations(name, cluster_name, config, self, [fleet, *survey.first])
        child = pulumi.ResourceOptions(parent=self, depends_on=foundations)

        network: Network | ExistingNetwork
        if config.network.vcn_id:
            network = ExistingNetwork(f"{name}-network", site, config, child)
        else:
            network = Network(f"{name}-network", site, config, child)
        images = Images(f"{name}-image", site, config, survey, child)
        rdma = {
            group: RdmaNetwork(f"{name}-rdma-{group}", site, group, child)
            for group, settings in config.node_groups.items()
            if settings.hardware.rdma_adapters
        }
        # A destroy stops here, after the instances and before what they use, unless they are surely gone.
        used = [network, *rdma.values(), *images.steps]
        teardown = Teardown(f"{name}-teardown", site, child.merge(pulumi.ResourceOptions(depends_on=used)))
        watched = pulumi.ResourceOptions(parent=self, depends_on=[teardown])
        asked = replacing(cluster_name)
        wait = partial(wait_for_attached_jobs, config=config, asked=asked, after=teardown)
        is_replaced = asked.host == "bastion"
        bastion = Bastion(
            f"{name}-bastion", site, config, network.bastion, images, survey, wait, is_replaced, watched
        )
        storage = Storage(f"{name}-storage", site, config.storage, bastion, child)
        stores, shares = {"volumeId": storage.volume_id}, {}
        if config.storage.file_storage:
            files = FileStorage(f"{name}-files", site, config, network.nodes, bastion, child)
            stores |= {f"{share}Id": files.ids[share] for share in files.shares}
            shares = files.shares
        deployment = Deployment(
            config,
            cluster_name,
            bastion.hostname,
            with_image(name, bastion.identity, bastion.image_id, self),
            bastion.address,
            storage.iqn,
            storage.portal,
            storage.size_gb,
            shares,
        )
        walk = StageWalk(name, deployment, self)

        builds = walk.through(stages.BUILDS)
        built = pulumi.ResourceOptions(parent=self, depends_on=[builds, teardown])
        empty = partial(wait_until_empty, address=bastion.address, config=config, asked=asked)
        key = deployment.result(stages.DATA_VOLUME).apply(lambda result: result.node_key)
        logins: list[LoginNodes] = []
        if config.login_nodes.count:
            place, first = network.bastion, partial(empty, after=builds)
            logins.append(
                LoginNodes(
                    f"{name}-login", site, config, place, images, survey, key, first, asked.host, built
                )
            )
            deployment.login_nodes = logins[0].hosts
        walk.through(stages.LOGIN_NODES, after=logins)

        # No GPU launches until the bastion serves, and none is touched until `drain` has emptied it.
        drain = walk.through(stages.DRAIN)
        after_drain = pulumi.ResourceOptions(parent=self, depends_on=[drain, teardown])
        if asked.host in config.nodes and not pulumi.runtime.is_dry_run():
            # `replace` has emptied it, perhaps hours ago. Pulumi touches no node until it has the key.
            emptied: pulumi.Output[object] = pulumi.Output.from_input(empty([asked.host], after=drain))
            key = pulumi.Output.all(key, emptied).apply(lambda both: both[0])
        nodes: dict[str, Node] = {}
        groups: list[pulumi.Resource] = []
        for group in config.node_groups:
            fabric = rdma.get(group)
            members = GpuNodes(
                f"{name}-{group}",
                site,
                config,
                group,
                network.nodes,
                images,
                survey,
                fabric,
                key,
                after_drain,
            )
            nodes |= members.nodes
            groups.append(members)

        deployment.nodes = _as_hosts(config, nodes)
        walk.through(stages.VALIDATION, after=[network, *groups])

        mounts = deployment.result(stages.STORAGE)
        self.outputs = {
            "sshCommand": pulumi.Output.concat("ssh ", config.admin_user, "@", bastion.address),
            "bastion": {"address": bastion.address, "user": config.admin_user, "hostKey": walk.host_key},
            "loginNodes": logins[0].addresses if logins else {},
            "nodes": {
                host: {"address": nodes[host].address, "group": group, "id": nodes[host].id}
                for host, group in config.nodes.items()
            },
            "mounts": mounts.apply(lambda result: result.mounts),
            "scratchNode": mounts.apply(lambda result: result.scratch_node),
            "dataVolumeId": storage.volume_id,
            "keptOnDestroy": kept_on_destroy(cluster_name, config.storage, stores),
            "bandwidth": deployment.result(stages.VALIDATION).apply(lambda r: json.loads(dumps(r.bandwidth))),
        }
        # Pulumi stores the inputs first and these last, so the two tell whether the update came to its end.
        fixed = [node for group, own in config.node_groups.items() for node in own.node_names(group)]
        done = {"revision": inputs["revision"], "fleet": fleet.stdin, "fixed": fixed}
        done |= {"behind": behind_in(config), "identities": {n: each.identity for n, each in nodes.items()}}
        finished = deployment.outputs[stages.VALIDATION.name].apply(lambda _: done)
        self.register_outputs(self.outputs | {"finished": finished})


def _as_hosts(config: ClusterConfig, nodes: dict[str, Node]) -> pulumi.Output[list[Host]]:
    groups = sorted(config.nodes.items())
    known = pulumi.Output.all(
        *(
            each
            for name, _ in groups
            for each in (nodes[name].address, nodes[name].identity, nodes[name].created)
        )
    )
    return known.apply(
        lambda values: [
            Host(name, group, address, identity, NODE_ROLES, launch_time(created))
            for (name, group), address, identity, created in zip(
                groups, values[::3], values[1::3], values[2::3], strict=True
            )
        ]
    )
