import copy
import re
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

from oci_slurm.config import load_config
from oci_slurm.config.stackfile import read_stack_file
from oci_slurm.offline import UNKNOWN, PreviewMocks, run_offline

pytestmark = pytest.mark.provider

ROOT = Path(__file__).parents[2]
CONFIGS = {
    "minimal": {},
    "large": {
        "clusterName": "a-name-of-thirty-characters-xy",
        "adminCidrs": "203.0.113.0/24, 198.51.100.7",
        "network": {"vcnCidr": "10.0.0.0/16", "publicCidr": "10.0.0.0/29", "privateCidr": "10.0.16.0/20"},
        "nodeGroups": {
            "h100": {"shape": "BM.GPU.H100.8", "count": 3, "exclude": [1], "bootVolume": "2TB"},
            "a" * 40: {"shape": "BM.GPU.A100-v2.8", "count": 1, "localDisk": False},
        },
        "bastion": {"ocpus": 32, "memory": "256GB", "imageId": "ocid1.image.oc1..fake"},
        "storage": {"size": "32TB", "vpusPerGb": 10},
        "loginNodes": {"count": 2},
        "tags": {"CostCentre": "${not.terraform}", "empty": ""},
    },
    "metal": {"bastion": {"shape": "BM.Standard3.64"}, "storage": {"size": 50, "vpusPerGb": 0}},
    "existing": {
        "availabilityDomain": "AD-2",
        "bastion": {"publicIp": False},
        "definedTags": {"Operations.CostCenter": "42"},
        "image": {"url": "https://objectstorage.example.com/p/t/n/a/b/b/o/c", "os": "ubuntu-22.04"},
        "network": {
            "vcnId": "ocid1.vcn.oc1..fake",
            "publicSubnetId": "ocid1.subnet.oc1..fake",
            "privateSubnetId": "ocid1.subnet.oc1..fake",
        },
        "storage": {
            "fileStorage": "home, data",
            "backup": "gold",
            "adopt": {"volumeId": "ocid1.volume.oc1..fake", "dataId": "ocid1.filesystem.oc1..fake"},
        },
        "userCidrs": "192.0.2.0/24",
    },
    "marketplace": {
        "bastion": {"publicIp": False},
        "image": {
            "marketplace": {
                "listingId": "ocid1.appcataloglisting.oc1..a",
                "version": "1",
                "acceptTerms": True,
            },
            "os": "oracle-linux-8",
        },
        "nodeGroups": {
            "a10": {"shape": "VM.GPU.A10.1", "count": 1},
            "cpu": {"shape": "VM.Standard.E5.Flex", "count": 1, "ocpus": 4},
            "held": {
                "shape": "BM.GPU4.8",
                "count": 1,
                "capacityReservationId": "ocid1.capacityreservation.oc1..a",
            },
        },
        "storage": {"fileStorage": "data", "backup": "ocid1.volumebackuppolicy.oc1..fake"},
    },
    # Its bastion runs already and is to be restarted, which leads to other look-ups.
    "deployed": {},
}


class Lookups(PreviewMocks):
    """Gives every resource an id, so that each of the program's look-ups is made, and records those."""

    def __init__(self, entries):
        super().__init__(entries)
        self.made = []
        config = load_config(entries)
        shapes = {config.bastion.shape, *(group.shape for group in config.node_groups.values())}
        tags = {"oci-slurm-cluster": "deployed", "oci-slurm-stack": "oci-slurm/deployed"}
        bastion = {"id": "a", "displayName": "deployed-bastion", "freeformTags": tags, "state": "RUNNING"}
        self.answers = {
            "getInstances": {"instances": [bastion]},
            "getPrivateIps": {"privateIps": [{"id": UNKNOWN}] if config.bastion.public_ip else []},
            "getSecurityLists": {"securityLists": [{"id": "list"}]},
            "getSubnet": {"securityListIds": ["list"], "compartmentId": config.compartment_id},
            "getShapes": {"shapes": [{"name": name, "quotaNames": ["gpu4-count"]} for name in shapes]},
        }

    def new_resource(self, args):
        return "ocid1.fake.oc1..fake", dict(args.inputs)

    def call(self, args):
        self.made.append((args.token, dict(args.args)))
        return super().call(args)[0] | self.answers.get(args.token.rpartition(":")[2], {}), []


def _snake(name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _block(inputs, schema):
    """Pulumi's inputs under Terraform's names. Keys inside a map attribute, such as a tag's, are data."""
    result = {}
    for key, value in inputs.items():
        name, blocks = _snake(key), schema.get("block_types", {})
        # Pulumi gives a repeatable block a plural name.
        if name not in blocks and name.removesuffix("s") in blocks:
            name = name.removesuffix("s")
        if name in blocks:
            items = value if isinstance(value, list) else [value]
            result[name] = [_block(item, blocks[name]["block"]) for item in items]
        else:
            result[name] = _literal(value)
    return result


def _literal(value):
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    if isinstance(value, str):
        return "${var.unknown}" if value == UNKNOWN else re.sub(r"([$%])\{", r"\1\1{", value)
    return value


def _terraform_type(token):
    module, name = re.fullmatch(r"oci:(\w+)/\w+:(?:get)?(\w+)", token).groups()
    return _terraform_name(module, name)


def _terraform_name(module, name):
    module = {"filestorage": "file_storage"}.get(module.lower(), module.lower())
    return f"oci_{module}_{_snake(name)}"


@pytest.fixture(scope="module")
def document(tofu):
    from oci_slurm import GpuCluster

    (schemas,) = tofu({}, "providers", "schema")["provider_schemas"].values()
    result = {"variable": {"unknown": {"type": "string"}}, "resource": {}, "data": {}}

    def add(section, token, name, inputs):
        kind = _terraform_type(token)
        schema = schemas["resource_schemas" if section == "resource" else "data_source_schemas"][kind]
        result[section].setdefault(kind, {})[name.replace(".", "_")] = _block(inputs, schema["block"])

    for stack, edits in CONFIGS.items():
        entries = read_stack_file(ROOT / "tests/config/Pulumi.minimal.yaml").entries | edits
        config, lookups = load_config(entries), Lookups(entries)
        program = partial(GpuCluster, "c", config)
        plan = run_offline(program, entries, stack, lookups, preview=True)
        if stack == "deployed":
            # Only an update asks for the address of the bastion that it restarts.
            stop = patch("oci_slurm.cluster.wait_for_attached_jobs", Mock(side_effect=InterruptedError))
            with stop, pytest.raises(InterruptedError):
                run_offline(program, entries, stack, lookups)
        for resource in plan.resources:
            if resource.type.startswith("oci:"):
                add("resource", resource.type, f"{stack}-{resource.name}", resource.inputs)
        for number, (token, arguments) in enumerate(lookups.made):
            add("data", token, f"{stack}-{number}", arguments)
    return result


def _findings(tofu, document):
    """Errors, and warnings such as a deprecated argument's."""
    return [
        f"{found.get('address')}: {found['summary']}. {found['detail']}"
        for found in tofu(document, "validate")["diagnostics"]
        if "development overrides" not in found["summary"]
    ]


def test_the_configs_use_every_resource_type_and_look_up(document):
    source = "".join(path.read_text() for path in (ROOT / "components/cloud").glob("*.py"))
    used = re.findall(r"\b(core|filestorage|limits)\.(get_\w+|[A-Z]\w+)", source)
    made = {
        _terraform_name(module, name) for module, name in used if not re.search("^get_|Args$|Result$", name)
    }
    asked = {_terraform_name(m, name[4:].removesuffix("_output")) for m, name in used if name[:4] == "get_"}
    imported = {
        name for names in re.findall(r"from pulumi_oci import (.*)", source) for name in names.split(", ")
    }
    assert imported == {"core", "filestorage", "limits"}
    # A backup policy is only ever read.
    assert document["resource"].keys() == made - {"oci_core_volume_backup_policy"}
    assert document["data"].keys() == asked | set(map(_terraform_type, re.findall(r'"(oci:\w+/.*)"', source)))


def test_oracles_provider_accepts_every_input(tofu, document):
    assert _findings(tofu, document) == []


def test_wrong_inputs_are_caught(tofu, document):
    wrong = copy.deepcopy(document)
    resources = wrong["resource"]
    resources["oci_core_volume_attachment"]["minimal-c-storage-attachment"]["attachment_type"] = "nvme"
    resources["oci_core_volume"]["minimal-c-storage-data"]["size_in_gbs"] = "1TB"
    resources["oci_core_instance"]["minimal-c-gpu-0"]["create_vnic_details"][0]["assign_public_ip"] = "never"
    resources["oci_core_vcn"]["minimal-c-network-vcn"]["cidr"] = "172.16.0.0/21"
    del resources["oci_core_subnet"]["minimal-c-network-public"]["vcn_id"]
    next(iter(resources["oci_core_image"].values()))["image_source_details"][0]["source_type"] = "https"
    del resources["oci_file_storage_export"]["existing-c-files-home-export"]["export_set_id"]
    del next(iter(wrong["data"]["oci_limits_resource_availability"].values()))["limit_name"]
    findings = _findings(tofu, wrong)
    words = 'attachment_type size_in_gbs assign_public_ip "cidr" vcn_id source_type export_set_id limit_name'
    assert len(findings) == len(words.split())
    for word in words.split():
        assert any(word in finding for finding in findings), findings
