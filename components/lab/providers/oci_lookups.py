"""The lab cloud's answers to look-ups."""

from .. import faults, tenancy
from ..cloud import ENDED, Cloud, Properties
from ..place import Lab

_PLENTY = 1_000_000


def listed_image(listing_id: str, version: str) -> str:
    return f"ocid1.image.lab.marketplace.{f'{listing_id}/{version}'.encode().hex()}"


def is_listed(image_id: str) -> bool:
    return image_id.startswith("ocid1.image.lab.marketplace.")


def launch_options(cloud: Cloud, image_id: str) -> Properties:
    """An image has other ones than the rest if its OCID or its address says `paravirtualized`."""
    address = cloud.resources.get(image_id, {}).get("imageSourceDetails", {}).get("sourceUri", "")
    boot, card = ("PARAVIRTUALIZED",) * 2 if "paravirtualized" in image_id + address else ("ISCSI", "VFIO")
    return {"bootVolumeType": boot, "firmware": "UEFI_64", "networkType": card}


def answer(lab: Lab, function: str, arguments: Properties) -> Properties | None:
    """None for a function that the lab does not know, and empty for a resource that it does not have."""
    cloud, own = Cloud(lab), tenancy.read(lab)
    instances = cloud.of_kind("Instance")
    full = any(fault.read_text().strip() == "limit-reached" for fault in lab.faults.iterdir())
    match function.rpartition(":")[2]:
        case "getServices":
            names = {
                "objectstorage": "OCI LAB Object Storage",
                "all": "All LAB Services In Oracle Services Network",
            }
            return {
                "services": [
                    {"id": f"ocid1.service.lab..{key}", "cidrBlock": key, "name": names[key]} for key in names
                ]
            }
        case "getPrivateIps":
            return {
                "privateIps": [
                    {
                        "id": each["privateIpId"],
                        "ipAddress": each["privateIp"],
                        "isPrimary": True,
                        "vnicId": _vnic(each),
                    }
                    for each in instances
                    if each["createVnicDetails"]["subnetId"] == arguments["subnetId"]
                    and arguments.get("ipAddress") in (None, each["privateIp"])
                ]
            }
        case "getVnicAttachments":
            return {
                "vnicAttachments": [
                    {"instanceId": each["id"], "state": "ATTACHED", "vnicId": _vnic(each)}
                    for each in instances
                ]
            }
        case "getAvailabilityDomains":
            return {"availabilityDomains": [{"name": name} for name in own["domains"]]}
        case "getVolumeBackupPolicies":
            return {
                "volumeBackupPolicies": [
                    {"id": f"ocid1.volumebackuppolicy.lab..{name}", "displayName": name}
                    for name in ("gold", "silver", "bronze")
                ]
            }
        case "getSecurityLists":
            lists = cloud.of_kind("SecurityList")
            return {"securityLists": [each for each in lists if each["vcnId"] == arguments.get("vcnId")]}
        case "getVcn" | "getSubnet" | "getVolume":
            (resource_id,) = arguments.values()
            return cloud.resources.get(resource_id, {})
        case "getImage":
            # Any image that the lab did not import is somebody else's.
            image = arguments["imageId"]
            found = cloud.resources.get(image, {"id": image, "state": "AVAILABLE"})
            return _image(found) | {"launchOptions": [launch_options(cloud, image)]}
        case "getImages":
            images = [each for each in cloud.resources.values() if "imageSourceDetails" in each]
            return {
                "images": [_image(each) for each in images if each["displayName"] == arguments["displayName"]]
            }
        case "getInstances":
            terminated = [each for each in cloud.of_kind(ENDED) if each["state"] == "TERMINATED"]
            return {"instances": [_listed(lab, instance) for instance in (*instances, *terminated)]}
        case "getInstance":
            instance = cloud.resources.get(arguments["instanceId"], {})
            public = [
                each
                for each in cloud.of_kind("PublicIp")
                if each["privateIpId"] == instance.get("privateIpId")
            ]
            return instance and {"id": instance["id"], "publicIp": public[0]["ipAddress"] if public else ""}
        case "getAppCatalogSubscriptions":
            return {
                "appCatalogSubscriptions": [
                    {"listingResourceVersion": each["listingResourceVersion"]}
                    for each in cloud.of_kind("AppCatalogSubscription")
                    if each["listingId"] == arguments["listingId"]
                ]
            }
        case "getShapes":
            return {"shapes": [{"name": name, **shape} for name, shape in own["shapes"].items()]}
        case "getImageShapes":
            return {"imageShapeCompatibilities": [{"shape": name} for name in own["shapes"]]}
        case "getAppCatalogListingResourceVersion":
            image = listed_image(arguments["listingId"], arguments["resourceVersion"])
            return {"listingResourceId": image, "compatibleShapes": list(own["shapes"])}
        case "getResourceAvailability":
            return {"available": "0" if full else str(_PLENTY)}
        case "getComputeCapacityReservation":
            counts = {"reservedCount": "0" if full else str(_PLENTY), "usedCount": "0"}
            return {
                "availabilityDomain": own["domain"],
                "instanceReservationConfigs": [{"instanceShape": name, **counts} for name in own["shapes"]],
            }
        case "getVolumeAttachments":
            key = "volumeId" if "volumeId" in arguments else "instanceId"
            return {
                "volumeAttachments": [
                    link | {"state": "ATTACHED" if link["instanceId"] in cloud.resources else "DETACHED"}
                    for link in cloud.of_kind("VolumeAttachment")
                    if link[key] == arguments[key]
                ]
            }
        case "getFileSystems":
            systems = [each for each in cloud.of_kind("FileSystem") if each["id"] == arguments["id"]]
            return {"fileSystems": [{"id": each["id"], "state": "ACTIVE"} for each in systems]}
        case "getBootVolumes":
            return {
                "bootVolumes": [
                    {"id": each["bootVolumeId"], "sizeInGbs": each["sourceDetails"]["bootVolumeSizeInGbs"]}
                    for each in instances
                ]
            }
        case "getBootVolumeAttachments":
            return {
                "bootVolumeAttachments": [
                    {"bootVolumeId": each["bootVolumeId"], "instanceId": each["id"], "state": "ATTACHED"}
                    for each in instances
                ]
            }
    return None


def _vnic(instance: Properties) -> str:
    return str(instance["privateIpId"]).replace("privateip", "vnic")


def _image(image: Properties) -> Properties:
    return {key: image[key] for key in ("displayName", "freeformTags", "id", "state") if key in image}


def _listed(lab: Lab, instance: Properties) -> Properties:
    is_off = faults.fault_of(lab, instance["displayName"]) == "power-off"
    return {
        **{
            key: instance[key] for key in ("availabilityDomain", "displayName", "freeformTags", "id", "shape")
        },
        "agentConfigs": [instance["agentConfig"]],
        "sourceDetails": [instance["sourceDetails"]],
        "shapeConfigs": [instance["shapeConfig"]] if "shapeConfig" in instance else [],
        "capacityReservationId": instance.get("capacityReservationId", ""),
        "launchOptions": [instance["launchOptions"]] if "launchOptions" in instance else [],
        "state": "STOPPED"
        if is_off and instance.get("state") == "RUNNING"
        else instance.get("state", "RUNNING"),
    }
