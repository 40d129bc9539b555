"""What Oracle's provider does when OCI fails. The real one and the lab's are both held to this table."""

from dataclasses import dataclass

COMPARTMENT, DOMAIN = "ocid1.compartment.oc1..a", "Uocm:US-ASHBURN-AD-1"
IMAGES = {"reimage": "ocid1.image.oc1..second", "reimage-unfit": "ocid1.image.oc1..paravirtualized"}


@dataclass(frozen=True)
class Situation:
    kind: str
    fault: str
    """One of the lab's. It holds from after the create, or else `fault_from_the_start`."""
    step: str
    """What follows the create, if anything."""
    expected: dict
    fault_from_the_start: bool = False


def _from_the_start(kind, fault, step, **expected):
    return Situation(kind, fault, step, expected, fault_from_the_start=True)


# Each expectation is of the last step: whether it `fails`, whether the resource is then `kept` in the state
# and `runs` in the cloud, whether the provider saw a `difference`, and what the state has.
SITUATIONS = {
    "a-good-launch": Situation(
        "Instance",
        "none",
        "create",
        {"fails": False, "kept": True, "address": True, "boot_volume": "current", "state": "RUNNING"},
    ),
    "a-launch-dies": _from_the_start(
        "Instance", "launch-dies", "create", fails=True, kept=True, address=False, state="TERMINATED"
    ),
    "a-dead-launch-shows-no-difference": _from_the_start(
        "Instance", "launch-dies", "same", difference=False, kept=True
    ),
    "a-dead-launch-differs-from-running": _from_the_start(
        "Instance", "launch-dies", "ask-for-running", difference=True
    ),
    "a-good-launch-does-not": Situation("Instance", "none", "ask-for-running", {"difference": False}),
    "running-need-not-be-asked-for-again": Situation(
        "Instance", "none", "stop-asking", {"difference": False}
    ),
    "a-refresh-drops-a-dead-launch": _from_the_start(
        "Instance", "launch-dies", "refresh", fails=False, kept=False
    ),
    "a-dead-launch-can-be-deleted": _from_the_start(
        "Instance", "launch-dies", "delete", fails=False, kept=False
    ),
    "an-import-fails": _from_the_start("Image", "import-fails", "create", fails=True, kept=True),
    "a-refresh-drops-a-failed-import": _from_the_start(
        "Image", "import-fails", "refresh", fails=False, kept=False
    ),
    "an-update-fails": Situation(
        "Instance", "update-fails", "tag", {"fails": True, "kept": True, "runs": True, "state": "RUNNING"}
    ),
    "a-good-delete": Situation("Instance", "none", "delete", {"fails": False, "kept": False, "runs": False}),
    "a-refused-delete-counts-as-done": Situation(
        "Instance", "read-only", "delete", {"fails": False, "kept": False, "runs": True}
    ),
    "a-good-refresh": Situation("Instance", "none", "refresh", {"fails": False, "kept": True}),
    "a-refused-refresh-drops-it": Situation(
        "Instance", "no-access", "refresh", {"fails": False, "kept": False, "runs": True}
    ),
    "a-launch-without-its-look-ups": _from_the_start(
        "Instance", "no-address", "create", fails=False, runs=True, address=False, boot_volume="empty"
    ),
    "a-good-reimage": Situation(
        "Instance", "none", "reimage", {"fails": False, "boot_volume": "current", "old_boot_volume": False}
    ),
    "a-reimage-without-its-look-ups": Situation(
        "Instance", "no-address", "reimage", {"fails": False, "address": True, "boot_volume": "stale"}
    ),
    "a-reimage-with-other-launch-options": Situation(
        "Instance",
        "none",
        "reimage-unfit",
        {"fails": True, "kept": True, "runs": True, "old_boot_volume": True},
    ),
    "a-refresh-keeps-a-deleted-subscription": Situation(
        "AppCatalogSubscription", "unsubscribed", "refresh", {"fails": False, "kept": True, "runs": False}
    ),
}

_WRONG = {"compartmentId": "ocid1.compartment.oc1..missing"}
_IN_DOMAIN = {"availabilityDomain": DOMAIN}
_LISTS = {
    "Core/getAppCatalogSubscriptions": {"listingId": "none"},
    "Core/getBootVolumeAttachments": _IN_DOMAIN,
    "Core/getBootVolumes": _IN_DOMAIN,
    "Core/getImages": {"displayName": "none"},
    "Core/getInstances": {},
    "Core/getSecurityLists": {},
    "Core/getShapes": {},
    "Core/getVnicAttachments": {},
    "Core/getVolumeAttachments": {"volumeId": "none"},
    "Core/getVolumeBackupPolicies": {},
    "FileStorage/getFileSystems": _IN_DOMAIN | {"id": "none"},
    "Identity/getAvailabilityDomains": {},
}
_NAMED = {
    "Core/getAppCatalogListingResourceVersion": {"listingId": "missing", "resourceVersion": "1"},
    "Core/getComputeCapacityReservation": {"capacityReservationId": "missing"},
    "Core/getImage": {"imageId": "missing"},
    "Core/getImageShapes": {"imageId": "missing"},
    "Core/getPrivateIps": {"subnetId": "missing"},
    "Core/getSubnet": {"subnetId": "missing"},
    "Core/getVcn": {"vcnId": "missing"},
    "Core/getVolume": {"volumeId": "missing"},
    "Limits/getResourceAvailability": _WRONG | {"serviceName": "compute", "limitName": "gpu4-count"},
}
# A function, its arguments, and whether its answer has an id. None fails.
LOOK_UPS = {
    **{f"{name}-refused": (name, more | _WRONG, False) for name, more in _LISTS.items()},
    **{f"{name}-empty": (name, more | {"compartmentId": COMPARTMENT}, True) for name, more in _LISTS.items()},
    **{f"{name}-refused": (name, arguments, False) for name, arguments in _NAMED.items()},
    "Core/getPrivateIps-empty": ("Core/getPrivateIps", {"subnetId": "none"}, True),
}


def inputs(name, situation, step):
    """As Pulumi spells them, for the create or for the step after it."""
    if situation.kind == "AppCatalogSubscription":
        signed = {"oracleTermsOfUseLink": "a", "signature": "a", "timeRetrieved": "2025-01-01T00:00:00Z"}
        return {
            "compartmentId": COMPARTMENT,
            "listingId": "listing",
            "listingResourceVersion": name,
            **signed,
        }
    named = {"compartmentId": COMPARTMENT, "displayName": name}
    if situation.kind == "Image":
        return named | {
            "imageSourceDetails": {"sourceType": "objectStorageUri", "sourceUri": "https://a.invalid"}
        }
    asks = step == "ask-for-running" or (step, situation.step) == ("create", "stop-asking")
    return named | {
        "availabilityDomain": DOMAIN,
        "createVnicDetails": {"subnetId": "subnet", "assignPublicIp": "false"},
        "freeformTags": {"oci-slurm-cluster": "c", "oci-slurm-role": "node"}
        | ({"a": "b"} if step == "tag" else {}),
        "shape": "BM.GPU4.8",
        "sourceDetails": {"sourceType": "image", "sourceId": IMAGES.get(step, "ocid1.image.oc1..first")},
        **({"state": "RUNNING"} if asks else {}),
    }


def seen_in(state, boot_volume):
    """What a resource's outputs say, beside the boot volume that the cloud has."""
    if state is None:
        return {"kept": False}
    stored = state.get("bootVolumeId")
    return {
        "kept": True,
        "address": bool(state.get("privateIp")),
        "boot_volume": "empty" if not stored else "current" if stored == boot_volume else "stale",
        "state": state.get("state"),
    }
