"""What changing each key does to a running cluster."""

from enum import Enum
from fnmatch import fnmatchcase


class Effect(Enum):
    NONE = "Nothing at once"
    CLOUD = "Updated in OCI; no host restarts"
    HOSTS = "Applied over SSH; jobs go on"
    SLURM = "Slurm's daemons restart; the few edits that would end jobs wait for them"
    SHARE = "Adding disturbs no job; taking away waits for all jobs"
    MOVE = "Moves the files once none is open; jobs pause for the last copy"
    RETEST = "Each node is tested before its next job; running jobs go on"
    NODES = "Adds nodes, or drains and terminates them"
    SET_UP = "Drains the nodes and sets them up again"
    REBOOT = "Drains and reboots the nodes"
    REIMAGE = "Drains and reimages the nodes"
    REPLACE = "Drains and replaces the nodes"
    BASTION = "Waits for interactive jobs, and reboots the bastion"
    LOGINS = "Waits for interactive jobs, and adds, reboots or terminates login nodes"
    NEW_BASTION = "Waits for interactive jobs, and reimages the bastion; data stays"
    GROWS = "Grows online; shrinking is refused"
    REFUSED = "Refused"


# The first match counts.
_PATTERNS = {
    "oci:region compartmentId availabilityDomain clusterName network.* storage.adopt.*": Effect.REFUSED,
    "users.*.uid groups.*.gid": Effect.REFUSED,
    "adminCidrs userCidrs tags definedTags storage.vpusPerGb storage.backup": Effect.CLOUD,
    "bastion.publicIp *.bootVolume nodeGroups.*.capacityReservationId": Effect.CLOUD,
    "*image.marketplace nodeGroups.*.shape nodeGroups.*.hardware.rdmaDevices": Effect.REPLACE,
    "image.* nodeGroups.*.image*": Effect.REIMAGE,
    "nodeGroups nodeGroups.*.count nodeGroups.*.maxCount nodeGroups.*.exclude": Effect.NODES,
    "nodeGroups.*.ocpus nodeGroups.*.memory": Effect.REBOOT,
    "nodeGroups.*.localDisk nodeGroups.*.hardware.gpus nodeGroups.*.hardware.gpuType": Effect.SET_UP,
    "slurm.confinement": Effect.SET_UP,
    "slurm.*": Effect.SLURM,
    "storage.scratch storage.fileStorage storage.mounts*": Effect.SHARE,
    "bastion.imageId": Effect.NEW_BASTION,
    "bastion.*": Effect.BASTION,
    "loginNodes*": Effect.LOGINS,
    "storage.size": Effect.GROWS,
    "nodeGroups.*.usdPerGpuHour storage.retain osUpdates.enabled": Effect.NONE,
    "validation.maxBadNodes validation.timeLimit validation.queueWait validation.slowNodeWait": Effect.NONE,
    "bootTimeout drainTimeout preflight sshPrivateKey mirror review*": Effect.NONE,
    "validation.image validation.binary validation.mpi nodeGroups.*.nccl": Effect.RETEST,
    "nodeGroups.*.minBusbw.*": Effect.RETEST,
    "nodeGroups.*.hardware.nvswitch nodeGroups.*.hardware.rdmaPortGbps": Effect.RETEST,
    "storage.scratchOn": Effect.MOVE,
    "nodeGroups.*.hardware.* storage.userQuota groups*": Effect.HOSTS,
    "sshPublicKey accounts* qos* users* containers* validation.* mail.* pruneAfter metadataUrl": Effect.HOSTS,
    "healing.* nodeGroups.*.spares nodeGroups.*.idleTimeout": Effect.HOSTS,
    "monitoring.* heartbeatUrl remoteWritePassword": Effect.HOSTS,
    "software* osUpdates.hold ngcApiKey smtpPassword alertWebhook": Effect.HOSTS,
}


def effect_of(key: str) -> Effect:
    """`key` is as the stack file spells it, with dots between its parts."""
    for patterns, effect in _PATTERNS.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns.split()):
            return effect
    raise KeyError(f"{key} has no effect on record. Add it to {__name__}.")
