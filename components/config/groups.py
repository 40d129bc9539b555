"""The `nodeGroups` section."""

import re
from typing import Annotated, Any

from pydantic import (
    Field,
    PositiveFloat,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel

from . import coercion
from . import values as v
from .machine_image import GroupImage
from .section import Section
from .shapes import SHAPES, Shape, described_shape, known_shape, spelt, why_unsupported

MAX_NODES = 4096
_BOOT_GB = 256
# Without local NVMe, container layers and unpacked roots live on the boot volume.
_BOOT_GB_WITH_CONTAINERS = 512
_OCPUS = 8
_GB_PER_OCPU = 8
_SHAPE_NAME = re.compile(r"(VM|BM)(\.[A-Za-z0-9-]+)+")

GpuType = Annotated[
    str, v.matching(r"[A-Za-z][\w-]{0,31}", "is not a GRES type. Use letters and digits, like H100.")
]
RdmaDevice = Annotated[str, v.matching(r"\w{1,32}", "is not an RDMA device. Write it like mlx5_0.")]
NcclName = Annotated[str, v.matching(r"NCCL_[A-Z0-9_]+", "is not an NCCL variable. Use one like NCCL_ALGO.")]
NcclValue = Annotated[
    str, v.matching(r"[ -~]+", "is not one line of plain text. Give a value without other characters.")
]


class MinBusbw(Section):
    one_node: PositiveFloat | None = None
    """Replaces the shape's floor for a single node, in GB/s."""
    two_nodes: PositiveFloat | None = None
    """Replaces the shape's floor for a pair, in GB/s."""
    many_nodes: PositiveFloat | None = None
    """Replaces the shape's floor for three nodes or more, in GB/s."""
    ring: PositiveFloat | None = None
    """Replaces the shape's floor for a pair as a ring, in GB/s. By default no more than `twoNodes`."""


class Hardware(Section):
    gpus: Annotated[int, Field(ge=0, le=64)] | None = None
    """Describes a shape that is not in the table; each `hardware` key also overrides the table."""
    gpu_type: GpuType | None = None
    """The name in `--gres=gpu:NAME:8`."""
    gpu_memory_gb: Annotated[int, Field(ge=1)] | None = None
    """Of one GPU. It limits the validation's largest message."""
    cuda_arch: Annotated[int, Field(ge=50, le=999)] | None = None
    """The compute capability without its dot, such as 90."""
    nvswitch: bool | None = None
    """Whether NVLink and the fabric manager are checked."""
    nvme_disks: Annotated[int, Field(ge=0, le=64)] | None = None
    """The number of local drives."""
    rdma_devices: Annotated[tuple[RdmaDevice, ...], v.AsList] | None = None
    """The RDMA network's devices, as `rdma link` names them. With any, the group gets such a network."""
    rdma_port_gbps: Annotated[int, Field(ge=1)] | None = None
    """The speed of each, from which the floor for three nodes or more follows."""

    def applied_to(self, shape: str) -> Shape:
        given = self.model_dump(exclude_none=True)
        if "rdma_devices" in given:
            given["rdma_adapters"] = tuple(dict.fromkeys(given.pop("rdma_devices")))
        return described_shape(shape, given)


class NodeGroup(Section):
    described: Hardware = Field(Hardware(), alias="hardware")
    shape: str
    """One from docs/shapes.md, any x86 Standard shape, or one that `hardware` describes."""
    count: Annotated[int, Field(ge=0, le=MAX_NODES)]
    """The nodes that are always there, named GROUP-0 to GROUP-(count - 1)."""
    max_count: Annotated[int, Field(ge=0, le=MAX_NODES)] | None = None
    """The autopilot launches nodes up to this many while jobs wait for them. By default `count`."""
    idle_timeout: v.Deadline = 600
    """How long a node that the autopilot launched may be idle before it is terminated."""
    image: GroupImage | None = None
    """The group's own image, in place of `image`."""
    exclude: Annotated[tuple[int, ...], v.AsList] = ()
    """Nodes to leave out, by name or index. The other nodes keep their names."""
    spares: Annotated[int, Field(ge=0)] = 0
    """How many of the nodes are kept for requeued jobs. Preemptible jobs may use them meanwhile."""
    local_disk: bool = True
    """Stripe the NVMe drives, if there are any, at /mnt/localdisk. Otherwise it is on the boot volume."""
    boot_volume: v.BootSize | None = None
    """256GB by default; 512GB, and no less, without a local disk."""
    nccl: Annotated[dict[NcclName, NcclValue], v.AsNamed] = Field(default_factory=dict)
    """Lines for /etc/nccl.conf, over the shape's defaults."""
    capacity_reservation_id: v.ReservationId | None = None
    """The OCID of a capacity reservation to launch from."""
    ocpus: Annotated[int, Field(ge=1)] | None = None
    """For a Flex shape; 8 by default."""
    memory: v.Memory | None = None
    """For a Flex shape; 8GB for each OCPU by default."""
    usd_per_gpu_hour: Annotated[float, Field(ge=0)] | None = None
    """Your price, for `oci-slurm usage`. By default an unconfirmed list price."""
    min_busbw: MinBusbw = MinBusbw()

    @field_validator("shape")
    @classmethod
    def _shape_is_known(cls, typed: str, info: ValidationInfo) -> str:
        name = spelt(typed)
        if why := why_unsupported(name):
            raise ValueError(f"is not supported yet: {why}. Choose a shape from docs/shapes.md.")
        described = info.data.get("described")
        if described is None:
            return name
        if not known_shape(name) and (described.gpus is None or not _SHAPE_NAME.fullmatch(name)):
            raise ValueError(
                f"is not a known shape. {v.did_you_mean(typed, SHAPES)} For another, set hardware.gpus."
            )
        found = described.applied_to(name)
        needed = {"gpuType": found.gpu_type, "gpuMemoryGb": found.gpu_memory_gb, "cudaArch": found.cuda_arch}
        if found.gpus and (missing := [f"hardware.{key}" for key, value in needed.items() if not value]):
            raise ValueError(f"has GPUs that are not fully described. Set {', '.join(missing)}.")
        return name

    @field_validator("local_disk")
    @classmethod
    def _drives_exist(cls, wanted: bool, info: ValidationInfo) -> bool:
        if not {"described", "shape"} <= info.data.keys():
            return wanted
        return wanted and bool(info.data["described"].applied_to(info.data["shape"]).nvme_disks)

    @field_validator("ocpus", "memory")
    @classmethod
    def _size_suits_shape(cls, size: int | None, info: ValidationInfo) -> int | None:
        shape, ocpus = info.data.get("shape"), info.data.get("ocpus")
        if shape and not shape.endswith(".Flex"):
            if size:
                raise ValueError(f"is only for a Flex shape, and {shape} has a fixed size. Remove it.")
            return None
        if info.field_name == "ocpus":
            return size or _OCPUS
        if size and ocpus and size < ocpus:
            raise ValueError(f"is under 1GB for each OCPU. Use {ocpus}GB or more.")
        return size or (ocpus and ocpus * _GB_PER_OCPU)

    @field_validator("max_count")
    @classmethod
    def _most_covers_count(cls, most: int | None, info: ValidationInfo) -> int | None:
        count = info.data.get("count")
        if most is not None and count is not None and most < count:
            raise ValueError(f"is under count ({count}). Raise it, or remove it for a group of fixed size.")
        return most

    @field_validator("exclude")
    @classmethod
    def _exclude_exists(cls, exclude: tuple[int, ...], info: ValidationInfo) -> tuple[int, ...]:
        key = "count" if info.data.get("max_count", 0) is None else "max_count"
        if (end := info.data.get(key)) is not None and any(not 0 <= index < end for index in exclude):
            raise ValueError(
                f"names a node that does not exist. Use indexes from 0 and below {to_camel(key)} ({end})."
            )
        return tuple(sorted(set(exclude)))

    @field_validator("spares")
    @classmethod
    def _spares_leave_a_node(cls, spares: int, info: ValidationInfo) -> int:
        nodes = len(set(range(info.data.get("count", 0))) - set(info.data.get("exclude", ())))
        if 0 < nodes <= spares:
            raise ValueError(f"leaves no node for jobs, since spares are part of count. Use under {nodes}.")
        return spares

    @field_validator("boot_volume")
    @classmethod
    def _boot_fits_containers(cls, size: int | None, info: ValidationInfo) -> int:
        if info.data.get("local_disk", True):
            return size or _BOOT_GB
        if size and size < _BOOT_GB_WITH_CONTAINERS:
            raise ValueError(
                f"is too small for containers without a local disk. Use {_BOOT_GB_WITH_CONTAINERS}GB or more."
            )
        return size or _BOOT_GB_WITH_CONTAINERS

    @property
    def hardware(self) -> Shape:
        return self.described.applied_to(self.shape)

    def node_names(self, group: str) -> list[str]:
        """Of those that are always there."""
        return self._names(group, range(self.count))

    def elastic_names(self, group: str) -> list[str]:
        return self._names(group, range(self.count, self.max_count or 0))

    def _names(self, group: str, indexes: range) -> list[str]:
        excluded = set(self.exclude)
        return [f"{group}-{index}" for index in indexes if index not in excluded]

    @property
    def most_nodes(self) -> int:
        return (self.max_count or self.count) - len(self.exclude)


def names_as_indexes(groups: Any) -> Any:
    """Lets `exclude` name a node. A name from another group stays, and is an error."""
    groups = coercion.as_named(groups)
    for name, group in groups.items() if isinstance(groups, dict) else ():
        if isinstance(group, dict) and isinstance(group.get("exclude"), str | list):
            items = coercion.as_list(group["exclude"])
            indexes = [item.removeprefix(f"{name}-") if isinstance(item, str) else item for item in items]
            groups = {**groups, name: {**group, "exclude": indexes}}
    return groups
