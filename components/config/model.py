"""The whole stack file as one typed model, with the rules that span its sections.

Those rules are field validators, not model validators, so that they also run when some other key is wrong.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr, SecretStr, ValidationInfo, field_validator

from ..scripts.layout import AUTOMATION_USER
from . import coercion, keys
from . import values as v
from .bastion import Bastion, LoginNodes
from .fleet import Fleet, Order
from .groups import MAX_NODES, NodeGroup, names_as_indexes
from .machine_image import Image, ImageSource
from .monitoring import Monitoring
from .network import Network
from .people import (
    DEFAULT_ACCOUNT,
    STANDARD_QOS,
    AccountName,
    Group,
    Mail,
    Qos,
    QosName,
    Share,
    User,
    require_groups_apart,
)
from .review import Review
from .section import Section
from .sections import Container, Healing, OsUpdates, Slurm, Validation
from .software import Software
from .storage import Storage
from .system_names import SYSTEM_NAMES
from .systems import LOGIN_USERS, SYSTEM_SLURM

VALIDATION_USER = "oci-slurm-test"
# A security list holds 200 ingress rules, and the bastion's has two of its own.
MAX_ADMIN_CIDRS = 198
# In an existing VCN they go in a network security group, which holds fewer.
MAX_GROUP_RULES = 120
# An instance's metadata holds 32,000 bytes, and a node's has the bastion's key too.
MAX_ADMIN_KEY_BYTES = 30_000

NewUserName = Annotated[
    v.UserName,
    v.none_of(
        (
            *SYSTEM_NAMES,
            *LOGIN_USERS.values(),
            AUTOMATION_USER,
            VALIDATION_USER,
            "oci-slurm-admins",
            "oci-slurm-metrics",
        ),
        "is an account or a group that the hosts already have. Choose another name.",
    ),
]
TagKey = Annotated[
    str,
    v.matching(
        r"(?i)(?!oci-slurm-)[!-\-/-~]{1,100}",
        "is not a tag key. Use up to 100 ASCII characters, no '.' or space, not starting with oci-slurm-.",
    ),
]
TagValue = Annotated[str, Field(max_length=256)]
DefinedTagKey = Annotated[
    str,
    v.matching(
        r"[!-\-/-~]{1,100}\.[!-\-/-~]{1,100}",
        "is not a defined tag. Write it as NAMESPACE.KEY, such as Operations.CostCenter.",
    ),
]


def _dotted(value: Any) -> Any:
    """`pulumi config set --path definedTags.NAMESPACE.KEY` nests what OCI writes with a dot."""
    value = coercion.as_named(value)
    if not isinstance(value, dict):
        return value
    flat = {}
    for name, item in value.items():
        nested = isinstance(item, dict)
        for key, text in coercion.as_named(item).items() if nested else [(None, item)]:
            if (dotted := f"{name}.{key}" if nested else name) in flat:
                raise ValueError(f"gives {dotted} twice. Keep one.")
            flat[dotted] = text
    return flat


def _node_count(groups: dict[str, NodeGroup]) -> int:
    return sum(group.most_nodes for group in groups.values())


class ClusterConfig(Section):
    """What `GpuCluster` builds. Field names are the stack file's keys in snake case."""

    region: v.Region
    """The region identifier, such as us-ashburn-1."""
    compartment_id: v.CompartmentId
    """The OCID of the compartment that holds everything."""
    availability_domain: v.AvailabilityDomain
    """Where the GPUs are: AD-1, AD-2, AD-3, or a full name such as Uocm:US-ASHBURN-AD-1."""
    ssh_public_key: Annotated[v.PublicKeys, Field(min_length=1)]
    """The admin's public key, or several. Pulumi logs in with one of them."""
    ssh_private_key: v.PrivateKey | None = None
    """A secret. Without it, Pulumi uses ssh-agent."""
    admin_cidrs: Annotated[tuple[v.Cidr, ...], v.AsList, Field(min_length=1, max_length=MAX_ADMIN_CIDRS)]
    """The addresses that may reach the bastion by SSH, including the one that runs Pulumi."""
    user_cidrs: Annotated[tuple[v.Cidr, ...], v.AsList] = ()
    """More addresses that may reach the bastion and the login nodes by SSH, for the people under `users`."""
    image: Image
    """The nodes' image, as {id: OCID, os: ubuntu-24.04}."""
    cluster_name: v.ClusterName | None = None
    """Names the cloud resources and the Slurm cluster. By default the stack's name."""
    network: Network = Network()
    node_groups: Annotated[dict[v.GroupName, NodeGroup], BeforeValidator(names_as_indexes)]
    """The nodes, as {gpu: {shape: BM.GPU4.8, count: 2}}. Each group is a Slurm partition."""
    bastion: Bastion = Bastion()
    login_nodes: LoginNodes = LoginNodes()
    storage: Storage = Storage()
    slurm: Slurm = Slurm()
    os_updates: OsUpdates = OsUpdates()
    accounts: Annotated[dict[AccountName, Share], v.AsNamed] = Field(default_factory=dict)
    """Slurm accounts, with their shares and budgets. `users` always exists."""
    qos: Annotated[dict[QosName, Qos], v.AsNamed] = Field(default_factory=dict)
    """Changes to the QOS `interactive`, `medium`, `long` and `preemptible`, and more of your own."""
    users: Annotated[dict[NewUserName, User], v.AsNamed] = Field(default_factory=dict)
    """Logins besides the admin's."""
    groups: Annotated[dict[NewUserName, Group], v.AsNamed] = Field(default_factory=dict)
    """Groups of users, each with a shared folder."""
    containers: Annotated[dict[v.ContainerName, Container], v.AsNamed] = Field(default_factory=dict)
    """Containers to preload, for `srun --container-name=NAME`."""
    software: Software = Software()
    ngc_api_key: v.NgcKey | None = None
    """A secret. It pulls the preloaded images, and becomes the admin's NGC login."""
    mail: Mail = Mail()
    smtp_password: Annotated[SecretStr, Field(min_length=1)] | None = None
    """A secret, for mail.login."""
    alert_webhook: v.SecretUrl | None = None
    """A secret. The address that gets each alert as JSON, in the field `text`."""
    heartbeat_url: v.SecretUrl | None = None
    """A secret. The bastion requests it each minute, so that a service there can tell you when it stops."""
    remote_write_password: Annotated[SecretStr, Field(min_length=1)] | None = None
    """A secret, for monitoring.remoteWrite. Without a login it is sent as a bearer token."""
    prune_after: v.Deadline = 30 * 86400
    """How long a container or a cached layer may go unused on a host. 0 keeps them for ever."""
    mirror: v.Url | None = None
    """A folder that serves the releases of enroot, pyxis and the rest, in place of their own sites."""
    metadata_url: v.MetadataUrl = "http://169.254.169.254"
    """The instance metadata service, which gives each node's place in the RDMA network."""
    validation: Validation = Validation()
    healing: Healing = Healing()
    monitoring: Monitoring = Monitoring()
    boot_timeout: Annotated[v.Seconds, Field(ge=10)] = 2700
    """How long a node may take to answer after a launch or a reboot, and then to bring up RDMA."""
    drain_timeout: v.Seconds = 1800
    """How long to wait for jobs on a node that an edit removes or reimages."""
    tags: Annotated[dict[TagKey, TagValue], Field(max_length=7), v.AsNamed] = Field(default_factory=dict)
    """Free-form tags for every cloud resource. OCI allows ten, and three are kept for oci-slurm."""
    defined_tags: Annotated[dict[DefinedTagKey, TagValue], Field(max_length=64), BeforeValidator(_dotted)] = (
        Field(default_factory=dict)
    )
    """Tags from your tenancy's tag namespaces, as {Operations.CostCenter: "42"}."""
    preflight: bool = True
    """Ask OCI about shapes, the image, limits and volume sizes before any resource is touched."""
    review: Review = Review()
    _order: Order = PrivateAttr(Order("", Fleet()))

    @field_validator("ssh_public_key")
    @classmethod
    def _keys_fit_metadata(cls, public: tuple[str, ...]) -> tuple[str, ...]:
        if len("\n".join(public).encode()) > MAX_ADMIN_KEY_BYTES:
            raise ValueError(
                f"is over {MAX_ADMIN_KEY_BYTES} bytes, more than an instance's metadata holds. "
                "Give some of these people an account under users."
            )
        return public

    @field_validator("ssh_private_key")
    @classmethod
    def _keys_are_a_pair(cls, private: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if private is not None:
            half = keys.public_half(private).split()
            public = info.data.get("ssh_public_key")
            if public and half not in [key.split()[:2] for key in public]:
                raise ValueError("goes with no key in sshPublicKey. Add its public half there.")
        return private

    @field_validator("network")
    @classmethod
    def _ssh_rules_fit(cls, network: Network, info: ValidationInfo) -> Network:
        ranges = {*info.data.get("admin_cidrs", ()), *info.data.get("user_cidrs", ())}
        most = MAX_GROUP_RULES if network.vcn_id else MAX_ADMIN_CIDRS
        if len(ranges) > most:
            raise ValueError(
                f"has room for {most} SSH rules, but adminCidrs and userCidrs have {len(ranges)} ranges. "
                "Merge some into wider ones."
            )
        return network

    @field_validator("bastion")
    @classmethod
    def _public_bastion_has_own_subnet(cls, bastion: Bastion, info: ValidationInfo) -> Bastion:
        network = info.data.get("network")
        shared = network and network.vcn_id and network.public_subnet_id == network.private_subnet_id
        if shared and bastion.public_ip:
            raise ValueError(
                "has a public address in the nodes' subnet, whose one default route cannot serve both. "
                "Give it another network.publicSubnetId, or set bastion.publicIp to false."
            )
        return bastion

    @field_validator("login_nodes")
    @classmethod
    def _login_nodes_fit(cls, logins: LoginNodes, info: ValidationInfo) -> LoginNodes:
        if logins.count and "login" in info.data.get("node_groups", {}):
            raise ValueError("would share their names with the nodes of nodeGroups.login. Rename that group.")
        network = info.data.get("network")
        # OCI keeps three addresses of a subnet, and the bastion has one.
        if network and not network.vcn_id and logins.count > (room := network.public.num_addresses - 4):
            raise ValueError(f"has more hosts than the {room} that fit in {network.public}. Lower the count.")
        return logins

    @field_validator("storage")
    @classmethod
    def _mount_target_fits(cls, storage: Storage, info: ValidationInfo) -> Storage:
        network, groups = info.data.get("network"), info.data.get("node_groups")
        if not network or not groups or network.vcn_id:
            return storage
        if _node_count(groups) + storage.addresses > network.node_capacity:
            raise ValueError(
                f"needs {storage.addresses} addresses for File Storage, which the nodes do not leave in "
                f"{network.private}. Choose a larger network.vcnCidr or network.privateCidr."
            )
        return storage

    @field_validator("node_groups")
    @classmethod
    def _nodes_fit(cls, groups: dict[str, NodeGroup], info: ValidationInfo) -> dict[str, NodeGroup]:
        if not groups:
            raise ValueError("is empty. Give a group; with count 0 it has no nodes.")
        total = _node_count(groups)
        if total > MAX_NODES:
            raise ValueError(f"has {total} nodes. A stack holds {MAX_NODES} at most: split it in two.")
        network = info.data.get("network")
        if network and not network.vcn_id and total > network.node_capacity:
            raise ValueError(
                f"has {total} nodes, but the private subnet {network.private} has room for "
                f"{network.node_capacity}. Choose a larger network.vcnCidr or network.privateCidr."
            )
        return dict(sorted(groups.items()))

    @field_validator("node_groups")
    @classmethod
    def _one_system(cls, groups: dict[str, NodeGroup], info: ValidationInfo) -> dict[str, NodeGroup]:
        image = info.data.get("image")
        for name, group in groups.items():
            if image and group.image and group.image.os not in (None, image.os):
                raise ValueError(
                    f"gives {name} an image of {group.image.os}, but all hosts share builds for {image.os}. "
                    f"Give it an image of {image.os}."
                )
        return groups

    @field_validator("slurm")
    @classmethod
    def _system_has_slurm(cls, slurm: Slurm, info: ValidationInfo) -> Slurm:
        image = info.data.get("image")
        if slurm.version == SYSTEM_SLURM and image and not image.system.slurm:
            raise ValueError(
                f"asks for {image.os}'s own Slurm, but it has none that fits. Remove slurm.version."
            )
        return slurm

    @field_validator("qos")
    @classmethod
    def _with_standard_qos(cls, given: dict[str, Qos]) -> dict[str, Qos]:
        changed = {
            name: STANDARD_QOS.get(name, qos).model_copy(update=qos.model_dump(exclude_none=True))
            for name, qos in given.items()
        }
        return dict(sorted((STANDARD_QOS | changed).items()))

    @field_validator("users")
    @classmethod
    def _users_name_what_exists(cls, users: dict[str, User], info: ValidationInfo) -> dict[str, User]:
        for name, user in users.items():
            for kind, named, section, implied in (
                ("account", [user.account], "accounts", [DEFAULT_ACCOUNT]),
                ("QOS", user.qos, "qos", []),
                ("partition", user.partitions, "node_groups", ["gpu"]),
            ):
                known = {*info.data.get(section, named), *implied}
                if unknown := set(named) - known:
                    raise ValueError(
                        f"gives {name} the {kind} {min(unknown)}, which the stack file does not define. "
                        + v.did_you_mean(min(unknown), known)
                    )
        return users

    @field_validator("users")
    @classmethod
    def _users_are_distinct(cls, users: dict[str, User]) -> dict[str, User]:
        for uid, owners in Counter(user.uid for user in users.values()).items():
            if owners > 1:
                raise ValueError(f"gives uid {uid} to several users. Give each their own.")
        return dict(sorted(users.items()))

    @field_validator("groups")
    @classmethod
    def _groups_suit_the_users(cls, groups: dict[str, Group], info: ValidationInfo) -> dict[str, Group]:
        if "users" in info.data:
            require_groups_apart(groups, info.data["users"])
        return dict(sorted(groups.items()))

    @field_validator("containers")
    @classmethod
    def _container_users_exist(
        cls, containers: dict[str, Container], info: ValidationInfo
    ) -> dict[str, Container]:
        if "users" in info.data:
            known = {*info.data["users"], *LOGIN_USERS.values()}
            for name, container in containers.items():
                if unknown := set(container.users) - known:
                    raise ValueError(
                        f"preloads {name} for {min(unknown)}, who has no account. Add them under users."
                    )
            for name, user in info.data["users"].items():
                if unknown := set(user.containers) - containers.keys():
                    raise ValueError(f"lacks {min(unknown)}, which users.{name}.containers names. Add it.")
        return dict(sorted(containers.items()))

    @field_validator("software")
    @classmethod
    def _software_suits_the_cluster(cls, software: Software, info: ValidationInfo) -> Software:
        network, groups = info.data.get("network"), info.data.get("node_groups")
        software.docker.require_clear_of([network.vcn_cidr] if network and not network.vcn_id else [])
        if groups:
            software.require_cuda_for(groups)
            if "qos" in info.data:
                software.grid_engine.require_targets(groups, info.data["qos"])
        return software

    @field_validator("tags", "defined_tags")
    @classmethod
    def _tags_are_distinct(cls, tags: dict[str, str]) -> dict[str, str]:
        for key, spellings in Counter(key.lower() for key in tags).items():
            if spellings > 1:
                raise ValueError(f"gives {key} twice: OCI ignores the case of a tag's key. Keep one.")
        return tags

    @property
    def admin_user(self) -> str:
        return LOGIN_USERS[self.image.os]

    @property
    def nodes(self) -> dict[str, str]:
        """Each node's name, with its group's. Elastic ones count once the program has learnt of them."""
        return {node: name for name in self.node_groups for node in self.members(name)}

    def members(self, name: str) -> list[str]:
        group, without, running = self.node_groups[name], set(self._order.without), set(self.fleet.elastic)
        fixed = [node for node in group.node_names(name) if node not in without]
        return fixed + [node for node in group.elastic_names(name) if node in running]

    @property
    def most_nodes(self) -> int:
        return _node_count(self.node_groups)

    @property
    def fleet(self) -> Fleet:
        return self._order.fleet

    @property
    def unhealthy(self) -> tuple[str, ...]:
        return self._order.unhealthy

    def with_order(self, order: Order) -> "ClusterConfig":
        copy = self.model_copy()
        copy._order = order
        return copy

    def image_of(self, group: str) -> ImageSource:
        return self.node_groups[group].image or self.image

    def image_key(self, group: str) -> str:
        return f"nodeGroups.{group}.image" if self.node_groups[group].image else "image"

    def logins(self, named: Iterable[str]) -> tuple[str, ...]:
        """Any system's login user means the admin, so that a stack file also works in the lab."""
        return tuple(sorted({user if user in self.users else self.admin_user for user in named}))

    def container_users(self, name: str) -> tuple[str, ...]:
        asking = [login for login, user in self.users.items() if name in user.containers]
        return self.logins([*(self.containers[name].users or [self.admin_user]), *asking])
