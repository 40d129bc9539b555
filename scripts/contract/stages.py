"""The table of stages. Each follows the row above it.

The program, the hosts, `review`, the mocks and the diagram in the docs all take the order from here.
"""

from dataclasses import dataclass
from typing import Any, Generic, Literal, Optional, TypeVar

from . import payloads, results
from .hosts import Role
from .payloads import Nothing

Payload = TypeVar("Payload")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage(Generic[Payload, Result]):
    name: str
    """Part of a resource's name in users' state, so it cannot change."""
    feature: str
    """Its folder in scripts/features, and its builder's module in components/bootstrap/builders."""
    role: Role
    """It sets up the hosts that have this role."""
    payload: type[Payload]
    result: type[Result]
    undo: bool = False
    """After a failure it applies its last good payload again. The cluster then works until the edit is
    mended or reverted."""
    secret: bool = False
    """Its payload is encrypted in Pulumi's state, and the bastion keeps no copy."""
    lock: Optional[Literal["nodes"]] = None
    """For a stage on the bastion that works with the nodes' records all the same."""

    @property
    def lock_name(self) -> str:
        """Stages with the same lock run one at a time."""
        return self.lock or ("nodes" if self.role is Role.COMPUTE else "bastion")


AnyStage = Stage[Any, Any]
STAGES: list[AnyStage] = []
"""What `pulumi up` runs, in order."""
COMMANDS: list[AnyStage] = []
"""What the operator's commands run, in the same way as a stage."""


def _row(stage: Stage[Payload, Result], table: list[AnyStage] = STAGES) -> Stage[Payload, Result]:
    table.append(stage)
    return stage


# fmt: off
ACCESS = _row(Stage("access", "access", Role.GATEWAY, payloads.Access, Nothing))
BASTION_UPDATES = _row(Stage("bastion-updates", "updates", Role.GATEWAY, payloads.Updates, results.Reboot))
BASTION_REBOOT = _row(Stage("bastion-reboot", "updates", Role.GATEWAY, results.Reboot, Nothing))
DATA_VOLUME = _row(Stage("data-volume", "storage", Role.NFS, payloads.DataVolume, results.NodeKey, undo=True))
PEOPLE = _row(Stage("people", "people", Role.NFS, payloads.People, Nothing, undo=True))
CONTROLLER = _row(Stage("controller", "slurm", Role.CONTROLLER, payloads.Controller, Nothing, undo=True, lock="nodes"))  # noqa: E501
ACCOUNTING = _row(Stage("accounting", "people", Role.CONTROLLER, payloads.Accounting, Nothing, undo=True))
SECRETS = _row(Stage("secrets", "secrets", Role.CONTROLLER, payloads.Secrets, Nothing, secret=True))
MONITORING = _row(Stage("monitoring", "monitoring", Role.CONTROLLER, payloads.Monitoring, Nothing))
SOFTWARE = _row(Stage("software", "software", Role.NFS, payloads.SharedSoftware, Nothing, undo=True))
BUILDS = _row(Stage("builds", "containers", Role.NFS, payloads.Builds, Nothing, undo=True))
# Pulumi launches and resizes the login nodes here.
LOGIN_NODES = _row(Stage("login-nodes", "login", Role.LOGIN, payloads.LoginNodes, Nothing, lock="nodes"))
POLICY = _row(Stage("policy", "lifecycle", Role.CONTROLLER, payloads.Policy, Nothing))
DRAIN = _row(Stage("drain", "lifecycle", Role.CONTROLLER, payloads.Drain, Nothing, lock="nodes"))
# Pulumi launches, reimages and replaces the nodes here.
FIRST_CONTACT = _row(Stage("first-contact", "access", Role.COMPUTE, payloads.FirstContact, Nothing))
PEOPLE_ON_NODES = _row(Stage("people-on-nodes", "people", Role.COMPUTE, payloads.People, Nothing, undo=True))
OS_UPDATES = _row(Stage("os-updates", "updates", Role.COMPUTE, payloads.NodeUpdates, Nothing, undo=True))
STORAGE = _row(Stage("storage", "storage", Role.COMPUTE, payloads.Storage, results.Mounts, undo=True))
SLURM = _row(Stage("slurm", "slurm", Role.COMPUTE, payloads.Slurm, Nothing, undo=True))
CONTAINERS = _row(Stage("containers", "containers", Role.COMPUTE, payloads.Containers, Nothing, undo=True))
PYXIS = _row(Stage("pyxis", "slurm", Role.COMPUTE, payloads.Pyxis, Nothing, undo=True))
TOOLS = _row(Stage("tools", "software", Role.COMPUTE, payloads.Tools, Nothing, undo=True))
HEALING = _row(Stage("healing", "healing", Role.COMPUTE, payloads.Healing, Nothing, undo=True))
VALIDATION = _row(Stage("nccl-validation", "validation", Role.COMPUTE, payloads.Validation, results.Measurements))  # noqa: E501

VALIDATE = _row(Stage("validate", "validation", Role.COMPUTE, payloads.Maintenance, Nothing), COMMANDS)
CATCH_UP = _row(Stage("catch-up", "validation", Role.COMPUTE, Nothing, Nothing), COMMANDS)
PATCH = _row(Stage("patch", "updates", Role.COMPUTE, payloads.Maintenance, Nothing), COMMANDS)
REBOOT = _row(Stage("reboot", "updates", Role.COMPUTE, payloads.Maintenance, Nothing), COMMANDS)
PATCH_BASTION = _row(Stage("patch-bastion", "updates", Role.GATEWAY, payloads.Maintenance, results.Reboot, lock="nodes"), COMMANDS)  # noqa: E501
REPLACE = _row(Stage("replace", "lifecycle", Role.COMPUTE, payloads.Maintenance, Nothing), COMMANDS)
NOT_REPLACED = _row(Stage("not-replaced", "lifecycle", Role.COMPUTE, payloads.Maintenance, Nothing), COMMANDS)
MOVE_SCRATCH = _row(Stage("move-scratch", "healing", Role.COMPUTE, Nothing, Nothing), COMMANDS)
# fmt: on

HOST_KEY = "bastion-host-key"
"""The Command before all stages. It reads the bastion's SSH host key, and runs nothing of ours."""
BY_NAME = {stage.name: stage for stage in (*STAGES, *COMMANDS)}
NODE_SET_UP = [stage for stage in STAGES if stage.role is Role.COMPUTE and stage is not VALIDATION]
"""A node is set up once it has been through all of these."""


def stage_of(resource_name: str) -> Optional[AnyStage]:
    """A stage's resource is named CLUSTER-STAGE."""
    return next((stage for stage in STAGES if resource_name.endswith(f"-{stage.name}")), None)
