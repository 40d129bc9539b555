"""What `oci-slurm lab fault` can break. A fault is a file, named for a host or for the cloud."""

from .cloud import changing
from .place import Lab

CLOUD = "cloud"
SEEN_BY_HEALTH_CHECKS = (
    *"missing-gpu needs-reset unreadable-gpu ecc-error pending-remap failed-remap power-brake".split(),
    *"narrow-pcie slow-nvlink fabric-unhealthy off-the-bus smi-hangs xid xid-79 fatal-sxid".split(),
    *"job-xid power-cap port-down port-flaps slow-port no-rdma-address wrong-gid bad-signal".split(),
)
OF_HOSTS = (
    "slow-link",
    "dead-nic",
    "slow-nic",
    *SEEN_BY_HEALTH_CHECKS,
    "hot-gpu",
    "rdma-errors",
    "wrong-values",
    "hang",
    "power-off",
    "no-capacity",
    "limit-reached",
    "launch-dies",
    "no-address",
    "update-fails",
    "no-delete",
    "none",
)
OF_THE_CLOUD = ("read-only", "no-access", "import-fails", "unsubscribed", "limit-reached", "none")


def fault_of(lab: Lab, name: str) -> str:
    file = lab.faults / name
    return file.read_text().strip() if file.exists() else "none"


def may_read(lab: Lab) -> bool:
    return fault_of(lab, CLOUD) != "no-access"


def may_write(lab: Lab) -> bool:
    return fault_of(lab, CLOUD) not in ("read-only", "no-access")


def unsubscribe(lab: Lab) -> None:
    """Deletes the marketplace subscriptions, as somebody else in the compartment could."""
    with changing(lab) as cloud:
        for subscription in cloud.of_kind("AppCatalogSubscription"):
            del cloud.resources[subscription["id"]]
