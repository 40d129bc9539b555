"""Preflight for an existing VCN: its security lists must keep the VCN's other hosts from the cluster's NFS.

OCI admits whatever a security list or a security group admits, and the NFS servers trust the whole block.
"""

from functools import partial
from ipaddress import IPv4Network, ip_network

from pulumi_oci import core

from .answers import NoAnswer, ask
from .checks import Checks
from .network import TCP

_Rule = core.outputs.GetSecurityListsSecurityListIngressSecurityRuleResult
_SecurityList = core.outputs.GetSecurityListsSecurityListResult
_NFS_PORT = 2049
_UDP = "17"


def check_security_lists(checks: Checks, is_first_deploy: bool) -> None:
    """Refusing a cluster that already runs would close nothing, and would keep it from shrinking."""
    network = checks.config.network
    found = checks.problems if is_first_deploy else checks.warnings
    for key, subnet_id in (
        ("network.publicSubnetId", network.public_subnet_id),
        ("network.privateSubnetId", network.private_subnet_id),
    ):
        policy = "read virtual-network-family"
        with (
            checks.needing(key, subnet_id, policy)
            if is_first_deploy
            else checks.trying(f"the security lists of {key}", policy)
        ):
            found += [
                f"The security list {each.display_name} of oci-slurm:{key} admits NFS from {rule.source}, so "
                "other hosts of the VCN could read and write every home as root. Remove that rule, or give "
                "the subnet a list without it. The cluster's own security groups admit all that it needs."
                for each in _security_lists(checks, subnet_id)
                for rule in each.ingress_security_rules or ()
                if _admits_nfs(rule, network.vcn_cidr)
            ]


def _security_lists(checks: Checks, subnet_id: str | None) -> list[_SecurityList]:
    """The provider can only list them by compartment, and a list need not be in its subnet's."""
    subnet = ask(partial(core.get_subnet, subnet_id=subnet_id, opts=checks.opts))
    vcn = ask(partial(core.get_vcn, vcn_id=subnet.vcn_id, opts=checks.opts))
    wanted, lists = set(subnet.security_list_ids or ()), dict[str, _SecurityList]()
    for compartment in dict.fromkeys([subnet.compartment_id, vcn.compartment_id, checks.site.compartment_id]):
        if wanted - lists.keys():
            answer = ask(partial(core.get_security_lists, compartment, vcn_id=vcn.id, opts=checks.opts))
            lists |= {each.id: each for each in answer.security_lists or () if each.id in wanted}
    if missing := sorted(wanted - lists.keys()):
        where = "the compartment of the subnet, the VCN or the cluster"
        raise NoAnswer(f"its security list {missing[0]} is not in {where}")
    return list(lists.values())


def _admits_nfs(rule: _Rule, block: IPv4Network) -> bool:
    if rule.source_type == "SERVICE_CIDR_BLOCK" or rule.protocol not in ("all", TCP, _UDP):
        return False
    source = ip_network(rule.source, strict=False)
    # A rule that names only source ports has zeros here, and admits every destination port.
    ports = [(each.min, each.max) for each in rule.tcp_options or () if each.max]
    ports += [(each.min, each.max) for each in rule.udp_options or () if each.max]
    has_port = not ports or any(low <= _NFS_PORT <= high for low, high in ports)
    return has_port and isinstance(source, IPv4Network) and source.overlaps(block)
