"""The sections of the stack file that describe the hosts' software."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
)

from . import values as v
from .section import Section
from .systems import DEFAULT_SLURM, SYSTEM_SLURM


def _new_enough(version: str) -> str:
    if version != SYSTEM_SLURM and tuple(map(int, version.split("."))) < (23, 11):
        raise ValueError("is too old. Use 23.11.0 or later.")
    return version


SlurmVersion = Annotated[
    str,
    v.matching(
        rf"\d\d\.\d\d\.\d\d?|{SYSTEM_SLURM}",
        f"is not a Slurm release. Give all three parts, like {DEFAULT_SLURM}, or {SYSTEM_SLURM}.",
    ),
    AfterValidator(_new_enough),
]


_PERIODS = ("daily", "weekly", "monthly", "quarterly", "yearly", "none")
# The stages depend on these, or changing them ends every job.
_FIXED_SETTINGS = (
    "Accounting(StorageHost|StorageType)|AuthType|ClusterName|GresTypes|Include|MaxNodeCount|NodeName|NodeSet|"
    "PartitionName|ProctrackType|SelectType|SlurmUser|SlurmctldHost|SlurmdSpoolDir|StateSaveLocation|TopologyPlugin"
)
SettingName = Annotated[
    str,
    v.matching(r"[A-Za-z]\w{0,63}", "is not a name from slurm.conf. Write it like MaxArraySize."),
    v.matching(f"(?i)(?!({_FIXED_SETTINGS})$).*", "is a setting that oci-slurm depends on. Remove it."),
]
SettingValue = Annotated[
    str, v.matching(r"[\w%*+,./:=@-]+", "is not one plain word or list. Leave out spaces, quotes and '#'.")
]


class Slurm(Section):
    confinement: bool = True
    """Confine each job to its cores, memory and GPUs with cgroups."""
    budget_period: Annotated[str, v.one_of("period", _PERIODS)] = "monthly"
    """When budgets and fair share start afresh: daily, weekly, monthly, quarterly, yearly or none."""
    settings: Annotated[dict[SettingName, SettingValue], v.AsNamed] = Field(default_factory=dict)
    """Lines for slurm.conf, over ours, such as {MaxArraySize: 10000}."""
    version: SlurmVersion | None = None
    """The SchedMD release to build, by default 26.05.5. `system` takes Ubuntu 24.04's or Debian's own."""


class OsUpdates(Section):
    enabled: bool = True
    """Update each host's packages once, at its first boot."""
    hold: Annotated[
        tuple[
            Annotated[str, v.matching(r"[A-Za-z0-9*][\w+.*-]*", "is not a package pattern like zfs-*.")], ...
        ],
        v.AsList,
    ] = ()
    """Packages to hold, besides the kernel, the GPU and RDMA stack, Oracle's agent and Slurm."""


class Container(Section):
    image: v.ContainerImage
    """A registry reference. Editing it rebuilds the container; a tag that moves does not."""
    users: Annotated[tuple[v.UserName, ...], v.AsList] = ()
    """Who gets it, unpacked ahead on every node. By default everyone, when they first use it."""


class Validation(Section):
    enabled: bool = True
    """When false, nodes go into service untested."""
    image: v.ContainerImage | None = None
    """Holds CUDA, NCCL and MPI. By default nvcr.io/nvidia/pytorch:25.02-py3, or 25.10-py3 with B300 nodes."""
    binary: v.Path | None = None
    """An all_reduce_perf with MPI that the image ships. By default nccl-tests is built in the image."""
    mpi_home: v.Path = "/usr/local/mpi"
    """Where the image keeps its MPI, for that build."""
    mpi: Annotated[str, v.one_of("MPI interface", ("pmi2", "pmix"))] = "pmi2"
    """What the image's MPI speaks: pmi2 or pmix."""
    max_bad_nodes: Annotated[int, Field(ge=0)] = 0
    """How many nodes may fail set-up or validation, and be drained, without failing the deploy."""
    slow_node_wait: Annotated[v.Seconds, Field(ge=10)] = 900
    """How far a node's set-up may lag behind its peers' before it counts as bad. Boots have bootTimeout."""
    time_limit: Annotated[v.Seconds, Field(ge=10)] = 600
    """For each test job."""
    queue_wait: v.Seconds = 600
    """How long to wait for nodes that are running jobs."""


class Healing(Section):
    enabled: bool = True
    """When false, a faulty node is only drained, and waits for a person."""
    max_requeues: Annotated[int, Field(ge=0, le=1000)] = 5
    """How often one job is requeued for faults."""
    max_repairs: Annotated[int, Field(ge=1)] = 2
    """How many nodes are reset or rebooted at a time."""
    max_faults: Annotated[int, Field(ge=1)] | None = None
    """The healer stops if more nodes fail together. By default a tenth of them, from 2 to 16."""
    patience: Annotated[v.Deadline, v.deadline_within("10s", "36500d")] = 1200
    """How long a silent host, or a fault that may pass, is waited for before it is retired or repaired."""
