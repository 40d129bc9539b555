"""A group's nodes, and the RDMA network that joins them if their shape has one."""

from collections.abc import Container
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi_oci import core

from ..config import ClusterConfig
from .attachments import Attachments
from .hosts import Survey
from .images import Images
from .instance import instance_args, instance_options, shape_config
from .network import Placement
from .site import Site

# Without both, the RDMA ports get no address and the fabric does not admit them.
RDMA_PLUGINS = ("Compute HPC RDMA Authentication", "Compute HPC RDMA Auto-Configuration")
UNHEALTHY_TAG = {"ComputeInstanceHostActions.CustomerReportedHostStatus": "unhealthy"}
"""Asks OCI to repair the host once it is terminated. The tenancy must have the namespace."""
UNSAMPLED: ContextVar[Container[str]] = ContextVar("unsampled", default=())
"""For runs under mocks: nodes that get no resource, since another stands for them."""


@dataclass(frozen=True)
class Node:
    id: pulumi.Input[str]
    identity: pulumi.Input[str]
    address: pulumi.Input[str]
    created: pulumi.Input[str] = ""


class RdmaNetwork(pulumi.ComponentResource):
    """A compute cluster, not an instance pool: a pool shrinks by terminating its oldest node."""

    def __init__(self, name: str, site: Site, group: str, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("oci-slurm:cloud:RdmaNetwork", name, None, opts)
        cluster = core.ComputeCluster(
            name,
            availability_domain=site.availability_domain,
            **site.labels(group, "rdma"),
            opts=pulumi.ResourceOptions(
                parent=self, custom_timeouts=pulumi.CustomTimeouts(create="1h", update="1h", delete="1h")
            ),
        )
        self.compute_cluster_id = cluster.id
        self.register_outputs({})


class GpuNodes(pulumi.ComponentResource):
    def __init__(
        self,
        name: str,
        site: Site,
        config: ClusterConfig,
        group: str,
        place: Placement,
        images: Images,
        survey: Survey,
        rdma: RdmaNetwork | None,
        bastion_key: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("oci-slurm:cloud:GpuNodes", name, None, opts)
        own, image, pins = config.node_groups[group], config.image_of(group), config.fleet.pins
        keys = pulumi.Output.concat(bastion_key, "\n", "\n".join(config.ssh_public_key))
        # The provider would change both in place. Bare metal cannot change its shape, and OCI swaps
        # no boot volume for a marketplace image.
        replace_on = ["shape", *(["sourceDetails.sourceId"] if image.marketplace else [])]
        instances, members = {}, config.members(group)
        for node in members:
            if node in UNSAMPLED.get():
                continue
            is_absent, labels = survey.is_absent(node), site.labels(node, "node")
            image_id = pins[node].image_id if node in pins else images.of_group[group]
            if node in config.unhealthy:
                labels["defined_tags"] = {**site.defined_tags, **UNHEALTHY_TAG}
            instances[node] = core.Instance(
                name + node.removeprefix(group),
                shape=own.shape,
                shape_config=shape_config(own.shape, own.ocpus, own.memory),
                compute_cluster_id=rdma.compute_cluster_id if rdma else None,
                capacity_reservation_id=own.capacity_reservation_id,
                create_vnic_details=core.InstanceCreateVnicDetailsArgs(
                    subnet_id=place.subnet_id,
                    nsg_ids=place.security_groups,
                    assign_public_ip="false",
                    hostname_label=node if place.has_dns else None,
                    freeform_tags=site.tags("node"),
                ),
                metadata={"ssh_authorized_keys": keys},
                **instance_args(site, image_id, own.boot_volume, is_absent, RDMA_PLUGINS if rdma else ()),
                **labels,
                opts=instance_options(self, images.steps, is_absent, replace_on=replace_on),
            )
        attachments = Attachments(site, config, list(instances.values()), place.subnet_id, self)
        self.nodes = {node: Node(node, node, node) for node in members}
        for node, instance in instances.items():
            # The image too: a preview of a reimage still has the old boot volume.
            identity = attachments.identity(node, instance, pins.get(node, image).identity)
            self.nodes[node] = Node(
                instance.id, identity, attachments.address(node, instance), instance.time_created
            )
        self.register_outputs({})


def renamed_inputs(inputs: dict[str, Any], sample: str, node: str) -> dict[str, Any]:
    """The inputs that `GpuNodes` gives `node`, from those that it gave `sample` in the same group."""
    vnic = inputs["createVnicDetails"]
    return inputs | {
        "displayName": inputs["displayName"].removesuffix(sample) + node,
        "createVnicDetails": vnic | {"hostnameLabel": node} if "hostnameLabel" in vnic else vnic,
    }
