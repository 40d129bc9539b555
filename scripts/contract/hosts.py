"""A host, and the roles that say what it is for."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum


class Role(str, Enum):
    GATEWAY = "gateway"
    """Pulumi logs in to it, and it reaches the other hosts."""
    CONTROLLER = "controller"
    """It runs slurmctld and the accounting database."""
    NFS = "nfs"
    """It serves the data volume, and so makes what all hosts share."""
    LOGIN = "login"
    """Researchers log in to it."""
    COMPUTE = "compute"
    """It runs jobs."""


BASTION_ROLES = (Role.GATEWAY, Role.CONTROLLER, Role.NFS, Role.LOGIN)
LOGIN_ROLES = (Role.LOGIN,)
NODE_ROLES = (Role.COMPUTE,)
ROLE_TAG = "oci-slurm-role"
ROLES_BY_TAG = {"bastion": BASTION_ROLES, "login": LOGIN_ROLES, "node": NODE_ROLES}
"""An instance's roles, by the value of its ROLE_TAG in OCI."""


@dataclass
class Host:
    name: str
    group: str
    address: str
    identity: str
    """The instance's OCID and then, after a slash, whatever tells one boot volume from another."""
    roles: tuple[Role, ...]
    launched: float = 0
    """When a node's instance began to bill, in seconds since 1970. 0 if that is not known."""

    @property
    def instance(self) -> str:
        return self.identity.partition("/")[0]


def roles_of(resource_type: str, inputs: Mapping[str, object]) -> tuple[Role, ...]:
    """Of one of Pulumi's resources. Empty for any that is not an instance of a cluster."""
    tags = inputs.get("freeformTags")
    is_instance = resource_type == "oci:Core/instance:Instance"
    return ROLES_BY_TAG.get(str(tags.get(ROLE_TAG)), ()) if is_instance and isinstance(tags, Mapping) else ()
