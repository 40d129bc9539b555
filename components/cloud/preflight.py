"""Asks OCI, before any resource, whether this update can work.

Only what the update adds or changes is judged, so a full limit or a withdrawn shape stops neither an
unchanged stack nor one that loses nodes. An OCID that cannot be read is a problem, and any other question
that gets no answer a warning.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pulumi
from pulumi_oci import core, limits

from ..config import ClusterConfig
from ..config.groups import NodeGroup
from ..config.problems import PREFLIGHT_MARK
from .answers import NoAnswer, ask
from .checks import Checks, refusal
from .hosts import Host, Instance, Survey, hosts_of
from .image_checks import check_images
from .limits import Shape, growth, unit
from .network_checks import check_security_lists
from .nodes import RDMA_PLUGINS
from .resolve import domains
from .site import Site
from .storage_checks import check_adopted, check_backup_policy, check_sizes
from .strays import check_strays


def preflight(site: Site, config: ClusterConfig, parent: pulumi.Resource, name: str = "cluster") -> Survey:
    if is_confused := site.name_is_taken():
        pulumi.log.warn(
            f"Two clusters of this program are named {site.cluster_name}, so their resources have the same "
            "names and tags in OCI, and preflight confuses their hosts. Give each its own clusterName."
        )
    checks = _Checks(site, config, parent)
    hosts: list[Host] = []
    unwanted: list[Instance] = []
    # Even with preflight off, since a launch that died is known by this.
    policy = "read instance-family"
    with (
        checks.needing("compartmentId", site.compartment_id, policy)
        if config.preflight
        else checks.trying("which hosts run", policy)
    ):
        hosts, unwanted = hosts_of(site, config, checks.opts)
    if not is_confused:
        check_strays(checks, hosts, unwanted)
    first: list[pulumi.Resource] = []
    if config.preflight and hosts:
        checks.run(hosts)
        if not checks.problems:
            first = check_backup_policy(checks, name)
    for warning in dict.fromkeys(checks.warnings):
        pulumi.log.warn(f"{PREFLIGHT_MARK}{warning}")
    if checks.problems:
        raise refusal(checks.problems)
    return Survey({} if is_confused else {host.name: host for host in hosts}, first)


class _Checks(Checks):
    def run(self, hosts: Sequence[Host]) -> None:
        homes = {(host.running.availability_domain or self.domain).lower() for host in hosts if host.running}
        # A move to another domain is refused next, and findings about that domain would only mislead.
        if homes - {self.domain.lower()}:
            return
        if not homes and not self._domain_exists():
            return
        with self.trying("shapes and limits", "inspect instances"):
            self._shapes_and_limits(hosts)
        self._reservations(hosts)
        check_images(self, hosts)
        check_adopted(self, is_first_deploy=not homes)
        if self.config.network.vcn_id:
            check_security_lists(self, is_first_deploy=not homes)
        if homes:
            self._rdma_kept(hosts)
            check_sizes(self, hosts)
        elif subnet := self.config.network.public_subnet_id:
            with self.needing("network.publicSubnetId", subnet, "read virtual-network-family"):
                self._bastion_address()

    def _domain_exists(self) -> bool:
        with self.trying("the availability domain", "inspect compartments"):
            names = domains(self.site.compartment_id, self.parent)
            if names and self.domain.lower() not in map(str.lower, names):
                self.problems.append(
                    f"oci-slurm:availabilityDomain = {self.domain} is not one of your tenancy's in "
                    f"{self.config.region}. Use one of: {', '.join(names)}."
                )
        return not self.problems

    def _shapes_in(self, domain: str) -> dict[str, Shape]:
        compartment = self.site.compartment_id
        found = ask(lambda: core.get_shapes(domain, compartment_id=compartment, opts=self.opts))
        return {shape.name: shape for shape in found.shapes or ()}

    def _shapes_and_limits(self, hosts: Sequence[Host]) -> None:
        on_demand = [host for host in hosts if not host.reservation_id]
        if not any(host.launches for host in hosts) and not any(
            host.shape.endswith(".Flex") for host in on_demand
        ):
            return
        shapes = self._shapes_in(self.domain)
        if not shapes:
            raise NoAnswer(f"OCI lists no shape in {self.domain}")
        launched = {host.key: host for host in hosts if host.launches}.values()
        self._missing_shapes([host for host in launched if host.shape not in shapes])
        for host in launched:
            if shape := shapes.get(host.shape):
                self._hardware(host.key, shape)
                if not shape.quota_names and not host.reservation_id:
                    self.warnings.append(f"OCI names no limit for {host.shape}, so none was checked.")
        in_use = {host.shape for host in on_demand} & shapes.keys()
        for limit, needed in sorted(growth(on_demand, shapes).items()):
            users = {name for name in in_use if limit in (shapes[name].quota_names or ())}
            with self.trying(f"the limit {limit}", "read resource-availability"):
                self._limit(limit, needed, " and ".join(sorted(users)))

    def _missing_shapes(self, hosts: Sequence[Host]) -> None:
        others: dict[str, dict[str, Shape]] = {}
        with suppress(NoAnswer):
            names = domains(self.site.compartment_id, self.parent) if hosts else []
            others = {name: self._shapes_in(name) for name in names if name.lower() != self.domain.lower()}
        for host in hosts:
            offering = [name for name, shapes in others.items() if host.shape in shapes]
            self.problems.append(
                f"oci-slurm:{host.key}.shape = {host.shape} is not offered to you in {self.domain}. "
                + (f"It is in {' and '.join(offering)}. " if offering else "")
                + "Choose another shape or domain, or request a service limit for it."
            )

    def _hardware(self, key: str, shape: Shape) -> None:
        if not (group := self._group(key)):
            return
        ours = group.hardware
        differing = [
            f"{theirs:g} {what}, not {expected}"
            for what, theirs, expected in (
                ("GPUs", shape.gpus, ours.gpus),
                ("local disks", shape.local_disks, ours.nvme_disks),
                ("RDMA ports", shape.rdma_ports, len(ours.rdma_adapters)),
            )
            if theirs is not None and theirs != expected
        ]
        if differing:
            self.warnings.append(
                f"OCI says that {shape.name} has {' and '.join(differing)}. A node that lacks what "
                f"oci-slurm:{key} expects fails its set-up: try one node first."
            )

    def _limit(self, limit: str, needed: int, shapes: str) -> None:
        if not (counted := unit(limit)):
            self.warnings.append(f"the limit {limit} of {shapes} has an unknown unit, so it was not checked.")
            return
        look_up = partial(
            limits.get_resource_availability,
            # OCI refuses the question if a regional limit comes with a domain.
            availability_domain=None if "regional" in limit else self.domain,
            compartment_id=self.site.compartment_id,
            service_name="compute",
            limit_name=limit,
            opts=self.opts,
        )
        available = str(ask(look_up).available)
        if not available.removeprefix("-").isdigit():
            raise NoAnswer("OCI gave no figure")
        if needed > int(available):
            self.problems.append(
                f"This update adds {needed} {counted} of {shapes}, but the limit {limit} has room for "
                f"{available} in {self.domain}. Add fewer, or request more in the OCI console, under "
                "Limits, Quotas and Usage. Nodes that this update removes free their share only at its end."
            )

    def _reservations(self, hosts: Sequence[Host]) -> None:
        """Reserved hosts were counted against the limit when they were reserved."""
        entering = [
            host
            for host in hosts
            if host.reservation_id
            and (
                host.launches
                or (host.running and host.running.capacity_reservation_id != host.reservation_id)
            )
        ]
        keys = {host.reservation_id: f"{host.key}.capacityReservationId" for host in entering}
        for (reservation_id, shape), needed in Counter((h.reservation_id, h.shape) for h in entering).items():
            with self.needing(keys[reservation_id], reservation_id, "use compute-capacity-reservations"):
                found = ask(partial(core.get_compute_capacity_reservation, reservation_id, self.opts))
                if not found.availability_domain:
                    self.warnings.append(f"OCI did not describe the reservation {reservation_id}.")
                    continue
                free = sum(
                    int(part.reserved_count or 0) - int(part.used_count or 0)
                    for part in found.instance_reservation_configs or ()
                    if part.instance_shape == shape
                )
                if found.availability_domain.lower() != self.domain.lower():
                    self.problems.append(
                        f"The capacity reservation {reservation_id} is in {found.availability_domain}. "
                        f"Use one in {self.domain}."
                    )
                elif needed > free:
                    self.problems.append(
                        f"This update adds {needed} of {shape}, but the capacity reservation "
                        f"{reservation_id} has {free} free. Add fewer, or enlarge the reservation."
                    )

    def _rdma_kept(self, hosts: Sequence[Host]) -> None:
        """The provider sees no change in a compute cluster that is no longer named, and keeps the node."""
        for host in hosts[1:]:
            group = self._group(host.key)
            if (
                group
                and not group.hardware.rdma_adapters
                and not host.launches
                and RDMA_PLUGINS[0] in host.plugins
            ):
                self.problems.append(
                    f"oci-slurm:{host.key} has no RDMA now, but its nodes cannot leave their RDMA network. "
                    "Rename the group, or run `up` with count 0 first."
                )

    def _group(self, key: str) -> NodeGroup | None:
        return self.config.node_groups.get(key.partition(".")[2])

    def _bastion_address(self) -> None:
        network = self.config.network
        address = str(network.bastion_address)
        taken = partial(core.get_private_ips, ip_address=address, subnet_id=network.public_subnet_id)
        if ask(lambda: taken(opts=self.opts)).private_ips:
            self.problems.append(
                f"The bastion's address, {address}, is in use. Set oci-slurm:network.bastionIp to a free "
                f"one in {network.public}."
            )
