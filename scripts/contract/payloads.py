"""What each stage is told. A payload is plain data, with no timestamp or local path in it.

A step can declare any field as an input. `vcn_range` is then $VCN_RANGE, and the `url` of the field `pyxis`
is $PYXIS_URL. `files` holds config files by name, and `groups` holds values by node group. Times are seconds.
"""

from dataclasses import dataclass, field
from typing import Optional, TypedDict

from .encoding import digest
from .hosts import Host


@dataclass(frozen=True)
class Nothing:
    """The payload or the result of a stage that needs none."""


@dataclass(frozen=True)
class Download:
    version: str
    file: str
    url: str


@dataclass(frozen=True)
class Access:
    admin_user: str
    admin_keys: tuple[str, ...]
    bastion_name: str
    bastion_address: str
    capacity: int
    """The number of nodes that the system's limits must allow for."""
    cluster_ranges: tuple[str, ...]
    expected_os: str
    metadata_address: str
    metadata_port: int


@dataclass(frozen=True)
class Hardware:
    """What the health checks expect of a node. It is stored on the node, as node.json."""

    shape: str
    gpus: int
    nvswitch: bool
    rdma_devices: list[str]
    local_mounts: list[str]
    shared_mounts: list[str]


@dataclass(frozen=True)
class ContactGroup:
    hardware: Hardware
    rdma_rails: int
    fingerprint: str
    """Of the settings whose change ends a node's jobs, and has it set up from the start."""


@dataclass(frozen=True)
class FirstContact:
    access: Access
    groups: dict[str, ContactGroup]
    nodes: list[Host]
    scripts: str
    """The digest of scripts/, so that a change to any of them reaches the nodes."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Of the nodes that a rollout keeps on an earlier image, in place of their group's."""


@dataclass(frozen=True)
class Updates:
    update: bool
    extra_holds: tuple[str, ...]


@dataclass(frozen=True)
class Devices:
    has_gpus: bool
    has_rdma: bool


@dataclass(frozen=True)
class NodeUpdates(Updates):
    groups: dict[str, Devices]


@dataclass(frozen=True)
class Mount:
    source: str
    options: str


@dataclass(frozen=True)
class Shares:
    bastion_address: str
    data_share: str
    """ADDRESS:/PATH on File Storage, or empty."""
    home_share: str
    nfs_threads: int
    vcn_range: str
    mounts: dict[str, Mount] = field(default_factory=dict)
    """The site's own exports, by folder."""


@dataclass(frozen=True)
class DataVolume:
    shares: Shares
    iscsi_iqn: str
    iscsi_portal: str
    volume_gb: int


@dataclass(frozen=True)
class Scratch:
    enabled: bool
    on: str
    """`bastion`, `node`, or empty for wherever it is now."""


@dataclass(frozen=True)
class Storage:
    shares: Shares
    nvme_disks: dict[str, int]
    """By group: the drives to stripe."""
    scratch: Scratch


@dataclass(frozen=True)
class User:
    uid: int
    keys: tuple[str, ...]
    is_admin: bool
    quota_gb: Optional[int] = None


@dataclass(frozen=True)
class Group:
    gid: int
    members: tuple[str, ...]


@dataclass(frozen=True)
class People:
    admin_user: str
    users: dict[str, User]
    groups: dict[str, Group] = field(default_factory=dict)
    default_quota_gb: Optional[int] = None
    """None is half of the data volume."""


@dataclass(frozen=True)
class Accounting:
    entities: dict[str, dict[str, str]]
    """Each entity in Slurm's database, named as features/people/accounting.py says, with its settings."""
    usd_per_gpu_hour: dict[str, Optional[float]]
    """By group, for `oci-slurm usage`."""


@dataclass(frozen=True)
class SlurmRelease:
    release: str
    build: str = ""
    """The release again if the bastion builds it. Empty for the system's own packages."""
    build_archive: str = ""
    build_url: str = ""


@dataclass(frozen=True)
class Pyxis:
    slurm: SlurmRelease
    pyxis: Download


@dataclass(frozen=True)
class Controller(Pyxis):
    admin_user: str
    files: dict[str, str]
    job_critical: dict[str, str]
    """The settings whose change no running job would survive, by their keys in the stack file."""


@dataclass(frozen=True)
class Gres:
    gpus: int
    gpu_type: str


@dataclass(frozen=True)
class Slurm(Pyxis):
    confinement: bool
    files: dict[str, str]
    groups: dict[str, Gres]
    job_critical: dict[str, str]
    elastic: str = ""
    """A digest of the policy's elastic nodes, so that their placeholders follow it."""


@dataclass(frozen=True)
class Notifications:
    cluster: str = ""
    relay: Optional[str] = None
    sender: Optional[str] = None
    login: Optional[str] = None
    password: Optional[str] = field(default=None, repr=False)
    alerts_to: list[str] = field(default_factory=list)
    addresses: dict[str, str] = field(default_factory=dict)
    """By user."""
    webhook: Optional[str] = field(default=None, repr=False)
    heartbeat: Optional[str] = field(default=None, repr=False)
    remote_write_password: Optional[str] = field(default=None, repr=False)


@dataclass(frozen=True)
class Secrets:
    admin_user: str
    ngc_api_key: Optional[str] = field(repr=False)
    notifications: Notifications


@dataclass(frozen=True)
class HostSoftware:
    apptainer: bool
    basics: bool
    bastion_address: str
    commands: tuple[str, ...]
    cuda_series: tuple[str, ...]
    modules: bool
    more_packages: tuple[str, ...]
    vcn_range: str


@dataclass(frozen=True)
class SharedSoftware:
    on_each_host: HostSoftware
    apptainer_spec: str
    conda: bool
    conda_cuda: str
    cuda_is_flat: bool
    cuda_releases: str
    cuda_versions: tuple[str, ...]
    environments: tuple[str, ...]
    files: dict[str, str]
    miniforge_url: str
    nccl_tests_build: str
    spack: bool
    spack_url: str
    spack_version: str
    validation_image: str


@dataclass(frozen=True)
class Tools:
    on_each_host: HostSoftware
    docker: bool
    files: dict[str, str]
    groups: dict[str, Devices]


@dataclass(frozen=True)
class Enroot:
    admin_user: str
    enroot: Download
    enroot_caps: Download
    prune_after: int
    user_names: tuple[str, ...]


@dataclass(frozen=True)
class Builds:
    runtime: Enroot
    images: dict[str, str]
    """Each image, with the file to import it to."""
    mpi_home: str
    nccl_tests: Download
    nccl_tests_build: str
    """The folder to build into. Empty when no build is needed."""
    nvcc_gencode: str
    validation_image: str
    validation_user: str
    readers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each image that is not for everyone, with the users who may read it."""


@dataclass(frozen=True)
class LoginSettings:
    access: Access
    updates: Updates
    people: People
    shares: Shares
    controller: Controller
    software: HostSoftware
    enroot: Enroot
    scripts: str
    """The digest of scripts/, since the steps are those of many features."""


@dataclass(frozen=True)
class LoginNodes:
    hosts: list[Host]
    settings: Optional[LoginSettings]


@dataclass(frozen=True)
class Preload:
    name: str
    image_file: str
    users: tuple[str, ...]
    """Who has it unpacked ahead."""
    is_for_all: bool = False
    """Anyone else gets a copy when they first use it."""
    image: str = ""
    """The registry's name for it. A job that asks for another image under this name is refused."""


@dataclass(frozen=True)
class ContainerGroup:
    has_gpus: bool
    nccl_conf: str
    nccl_conf_on_planes: str
    """For a node that turns out to be wired to several planes."""
    preloads: tuple[Preload, ...]


@dataclass(frozen=True)
class Containers:
    runtime: Enroot
    groups: dict[str, ContainerGroup]


@dataclass(frozen=True)
class Elastic:
    """A group's nodes from `count` up to `maxCount`."""

    names: list[str]
    idle_timeout: int
    gres: Gres
    hardware: str
    """A digest of what decides a node's CPUs and memory."""
    fingerprint: str


@dataclass(frozen=True)
class Policy:
    """Other stages read these from the kept payload, so that a change to one reruns only this stage."""

    boot_timeout: int
    drain_timeout: int
    max_bad_nodes: int
    requires_pass: bool
    slow_node_wait: int
    elastic: dict[str, Elastic] = field(default_factory=dict)
    """By group."""

    @property
    def elastic_nodes(self) -> set[str]:
        return {name for group in self.elastic.values() for name in group.names}


@dataclass(frozen=True)
class Healing:
    enabled: bool
    max_faults: Optional[int]
    """None follows the cluster's size."""
    max_repairs: int
    max_requeues: int
    patience: int
    preemptible: tuple[str, ...] = ()
    """The QOS whose jobs may use spares."""
    spares: dict[str, int] = field(default_factory=dict)
    """By group."""


@dataclass(frozen=True)
class PricedGroup:
    gpus: int
    usd_per_gpu_hour: Optional[float]


@dataclass(frozen=True)
class Monitoring:
    cluster: str
    enabled: bool
    interval: int
    retention: int
    size_gb: int
    """0 follows the size of the data volume."""
    idle_after: int
    remote_write: str
    remote_write_login: str
    prometheus: Download
    node_exporter: Download
    groups: dict[str, PricedGroup]


@dataclass(frozen=True)
class Drain:
    nodes: dict[str, str]
    """Each node that the stack file wants, with its group's fingerprint."""
    scratch: Scratch


class Floor(TypedDict):
    busbw: Optional[float]
    source: str


@dataclass(frozen=True)
class ValidationGroup:
    shape: str
    gpus: int
    gpu_memory_gb: int
    rdma: bool
    floors: dict[str, Floor]
    nccl_conf: str
    """The gate does not read it. It is here so that new NCCL settings are tested."""


@dataclass(frozen=True)
class Validation:
    enabled: bool
    cluster: str
    user: str
    container: str
    image_file: str
    binary: str
    mounts: tuple[str, ...]
    mpi: str
    environment: dict[str, str]
    time_limit: int
    queue_wait: int
    max_bad_nodes: int
    groups: dict[str, ValidationGroup]

    def standard(self, group: str) -> str:
        """A digest of what the group's nodes are tested with and held to."""
        floors = {key: floor["busbw"] for key, floor in self.groups[group].floors.items()}
        return digest(floors, self.image_file, self.binary, self.mpi)


@dataclass(frozen=True)
class Maintenance:
    """For the operator's commands that act on nodes."""

    nodes: tuple[str, ...] = ()
    timeout: Optional[int] = None
    """How long to wait for jobs. By default the policy's drain_timeout."""
    batch: int = 1
