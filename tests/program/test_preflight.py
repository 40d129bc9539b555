"""The look-ups alone, without the graph, so that each case is quick."""

from pathlib import Path

import pulumi
import pytest

from oci_slurm.cloud.preflight import preflight
from oci_slurm.cloud.resolve import resolved
from oci_slurm.cloud.site import Site
from oci_slurm.config import load_config
from oci_slurm.config.stackfile import read_stack_file
from oci_slurm.offline import run_offline

MINIMAL = read_stack_file(Path(__file__).parents[1] / "config/Pulumi.minimal.yaml").entries
IMAGE = MINIMAL["oci-slurm:image"]["id"]
AD1, AD2 = "Uocm:US-ASHBURN-AD-1", "Uocm:US-ASHBURN-AD-2"
A100, E5, A10_1, A10_2 = "BM.GPU4.8", "VM.Standard.E5.Flex", "VM.GPU.A10.1", "VM.GPU.A10.2"
CORES, MEMORY = "standard-e5-core-count", "standard-e5-memory-count"
SHAPES = [
    {"name": A100, "gpus": 8, "localDisks": 4, "rdmaPorts": 16, "ocpus": 64, "quotaNames": ["gpu4-count"]},
    {"name": E5, "ocpus": 1, "memoryInGbs": 12, "quotaNames": [CORES, MEMORY]},
    {"name": A10_1, "gpus": 1, "quotaNames": ["gpu-a10-count"]},
    {"name": A10_2, "gpus": 2, "quotaNames": ["gpu-a10-count"]},
]
DENIED = "1 error occurred:\n\t* 404-NotAuthorizedOrNotFound, Authorization failed.\nSuggestion: ask."
FULL = {"available": "0"}
NETWORK = {
    "vcnId": "ocid1.vcn.oc1..a",
    "publicSubnetId": "ocid1.subnet.oc1..public",
    "privateSubnetId": "ocid1.subnet.oc1..private",
}


def instance(name, shape=A100, stack="oci-slurm/dev", **more):
    tags = {"oci-slurm-cluster": "dev", "oci-slurm-stack": stack}
    own = {"id": name, "displayName": f"dev-{name}", "shape": shape, "state": "RUNNING"}
    own["sourceDetails"] = [{"sourceId": IMAGE}]
    return own | {"availabilityDomain": AD1, "freeformTags": tags} | more


def running(*nodes):
    bastion = instance("bastion", E5, shapeConfigs=[{"ocpus": 8, "memoryInGbs": 64}])
    return {"instances": [bastion, *(nodes or [instance("gpu-0"), instance("gpu-1")])]}


def group(count, shape=A100, **more):
    return {"nodeGroups": {"gpu": {"shape": shape, "count": count, **more}}}


def room(limits):
    return lambda asked: {"available": str(limits.get(asked["limitName"], 10**6))}


def subnets(public="10.1.0.0/24", private="10.1.4.0/22", **more):
    ranges = {NETWORK["publicSubnetId"]: public, NETWORK["privateSubnetId"]: private}
    return lambda asked: {"vcnId": NETWORK["vcnId"], "cidrBlock": ranges[asked["subnetId"]]} | more


@pytest.fixture
def check(cloud_type):
    """Gives what the user is told. `check.asked` has the look-ups, and `check.config` what they resolved."""

    def check(edits=None, preview=True, **answers):
        tenancy = {
            "getAvailabilityDomains": {"availabilityDomains": [{"name": AD1}, {"name": AD2}]},
            "getImageShapes": {"imageShapeCompatibilities": [{"shape": shape["name"]} for shape in SHAPES]},
            "getPrivateIps": {"privateIps": []},
            "getResourceAvailability": room({}),
            "getShapes": {"shapes": SHAPES},
            "getSubnet": subnets(),
            "getVcn": {"cidrBlocks": ["10.0.0.0/24", "10.1.0.0/16"]},
        }
        cloud = cloud_type(**tenancy | answers)
        check.asked = cloud.asked

        def program():
            parent = pulumi.ComponentResource("test:index:Parent", "parent")
            check.config = own = resolved(load_config(MINIMAL | (edits or {})), parent)
            preflight(Site("dev", own.compartment_id, own.availability_domain, {}, {}), own, parent)

        return "\n".join(run_offline(program, {}, cloud=cloud, preview=preview).messages)

    return check


@pytest.fixture
def refusal(check):
    def refusal(*arguments, **answers):
        with pytest.raises(pulumi.RunError) as caught:
            check(*arguments, **answers)
        return str(caught.value)

    return refusal


def test_exactly_enough_room_passes_in_silence(check):
    assert check(getResourceAvailability=room({"gpu4-count": 16, CORES: 8, MEMORY: 64})) == ""


def test_all_problems_come_at_once(refusal):
    groups = group(2)["nodeGroups"] | {"new": {"shape": "BM.GPU.H100.8", "count": 1}}
    said = refusal(
        {"nodeGroups": groups},
        getShapes=lambda a: {
            "shapes": SHAPES if a["availabilityDomain"] == AD1 else [{"name": "BM.GPU.H100.8"}]
        },
        getImageShapes={"imageShapeCompatibilities": [{"shape": A100}, {"shape": "BM.GPU.H100.8"}]},
        getResourceAvailability=room({"gpu4-count": 15, MEMORY: 63}),
    )
    assert "4 problems" in said
    assert f"nodeGroups.new.shape = BM.GPU.H100.8 is not offered to you in {AD1}. It is in {AD2}." in said
    assert "adds 16 GPUs of BM.GPU4.8, but the limit gpu4-count has room for 15" in said
    assert f"adds 64 GB of {E5}" in said
    assert f"image.id is not marked compatible with {E5}." in said


def test_a_failure_comes_before_any_resource(deploy, cloud_type):
    cloud = cloud_type(getShapes={"shapes": SHAPES[:1]})
    with pytest.raises(pulumi.RunError, match=f"bastion.shape = {E5} is not offered"):
        deploy(cloud)
    assert list(cloud.inputs) == ["cluster-fleet"]


@pytest.mark.parametrize(
    "edits", [{}, group(1), group(0), group(2, exclude=[0]), {"bastion": {"memory": 32}}]
)
def test_nothing_blocks_an_unchanged_stack_or_a_shrink(check, edits):
    withdrawn = {"getShapes": {"shapes": SHAPES[1:]}, "getImageShapes": DENIED}
    said = check(edits, False, getInstances=running(), getResourceAvailability=FULL, **withdrawn)
    assert [line for line in said.splitlines() if "not in the stack file" not in line] == []


@pytest.mark.parametrize(
    ("edits", "nodes", "adds"),
    [
        (group(3), [], "8 GPUs"),
        (group(3, exclude=[0]), [], "8 GPUs"),
        ({}, [instance("gpu-0"), instance("gpu-1", state="TERMINATED")], "8 GPUs"),
        ({}, [instance("gpu-0", state="STOPPED"), instance("gpu-1", stack="oci-slurm/other")], "8 GPUs"),
        (group(2, A10_2), [instance("gpu-0", A10_1)], "3 GPUs"),
        ({"bastion": {"ocpus": 12}}, [], "4 OCPUs"),
        (group(2, E5, ocpus=3), [], "6 OCPUs"),
    ],
)
def test_only_what_the_update_adds_is_counted(refusal, edits, nodes, adds):
    assert f"adds {adds} of" in refusal(edits, getInstances=running(*nodes), getResourceAvailability=FULL)


def test_reserved_nodes_count_against_their_reservation_alone(check, refusal):
    def reservation(used, domain=AD1):
        counts = {"instanceShape": A100, "reservedCount": "3", "usedCount": str(used)}
        return {
            "getComputeCapacityReservation": {
                "availabilityDomain": domain,
                "instanceReservationConfigs": [counts],
            },
            "getResourceAvailability": room({"gpu4-count": 0}),
        }

    edits = group(2, capacityReservationId="ocid1.capacityreservation.oc1..a")
    assert check(edits, **reservation(1)) == ""
    assert "has 1 free" in refusal(edits, **reservation(2))
    assert f"is in {AD2}" in refusal(edits, **reservation(0, AD2))


@pytest.mark.parametrize(
    ("answers", "says"),
    [
        (
            {"getAvailabilityDomains": DENIED},
            "404-NotAuthorizedOrNotFound, Authorization failed. Asking takes",
        ),
        ({"getAvailabilityDomains": None}, "could not check the availability domain"),
        ({"getShapes": DENIED}, "could not check shapes"),
        ({"getImageShapes": DENIED}, "could not check the image"),
        ({"getImageShapes": {}}, "lists no shape for it"),
        ({"getResourceAvailability": DENIED}, "`read resource-availability`"),
        ({"getResourceAvailability": {"available": ""}}, "no figure"),
        ({"getShapes": {"shapes": [SHAPES[0] | {"quotaNames": ["odd"]}, SHAPES[1]]}}, "unknown unit"),
        ({"getShapes": {"shapes": [SHAPES[0] | {"quotaNames": []}, SHAPES[1]]}}, "names no limit"),
        ({"getShapes": {"shapes": [SHAPES[0] | {"localDisks": 2}, SHAPES[1]]}}, "2 local disks, not 4"),
    ],
)
def test_no_clear_answer_is_a_warning(check, answers, says):
    assert says in check(**answers)


def test_look_ups_do_not_grow_with_the_nodes_and_can_be_turned_off(check):
    check()
    for_two = list(check.asked)
    check(group(1000))
    assert check.asked == for_two
    check({"preflight": False})
    assert [function for function, _ in check.asked] == ["getInstances"]


def test_a_regional_limit_is_asked_for_without_a_domain(check):
    check(getShapes={"shapes": [SHAPES[0], SHAPES[1] | {"quotaNames": ["e5-core-regional-count"]}]})
    domains = {a["limitName"]: a.get("availabilityDomain") for _, a in check.asked if "limitName" in a}
    assert domains == {"gpu4-count": AD1, "e5-core-regional-count": None}


def test_an_update_that_launches_gives_no_advice_for_a_failure_that_has_not_happened(check):
    assert check(group(3), preview=False, getInstances=running()) == ""


def test_a_new_image_must_fit_the_running_nodes(refusal):
    listing = {"listingId": "ocid1.appcataloglisting.oc1..a", "version": "2", "acceptTerms": True}
    said = refusal(
        {"image": {"marketplace": listing, "os": "oracle-linux-8"}},
        getInstances=running(),
        getAppCatalogListingResourceVersion={"listingResourceId": "new", "compatibleShapes": [A10_1]},
    )
    assert f"image.marketplace is not marked compatible with {A100}." in said


def test_an_image_that_the_stack_would_delete_is_refused_as_its_id(refusal):
    assert "this stack imported" in refusal(getInstances=running(), getImage=instance("image"))


def test_running_nodes_cannot_leave_their_rdma_network(check, refusal):
    plugin = {"name": "Compute HPC RDMA Authentication", "desiredState": "ENABLED"}
    joined = running(instance("gpu-0", agentConfigs=[{"pluginsConfigs": [plugin]}]))
    assert "cannot leave" in refusal(group(1, hardware={"rdmaDevices": []}), getInstances=joined)
    assert check(group(1, A10_1), getInstances=joined) == ""


def test_volumes_grow_and_do_not_shrink(check, refusal):
    answers = {
        "getInstances": running(),
        "getVolumeAttachments": {
            "volumeAttachments": [{"displayName": "dev-data", "state": "ATTACHED", "volumeId": "data"}]
        },
        "getVolume": {"sizeInGbs": "2048"},
        "getBootVolumes": {"bootVolumes": [{"id": "boot", "sizeInGbs": "300"}]},
        "getBootVolumeAttachments": {
            "bootVolumeAttachments": [{"instanceId": "gpu-1", "bootVolumeId": "boot", "state": "ATTACHED"}]
        },
    }
    assert check({"storage": {"size": "3TB"}} | group(2, bootVolume=300), **answers) == ""
    said = refusal(**answers)
    assert "storage.size = 1024GB is less than the 2048GB" in said
    assert "nodeGroups.gpu.bootVolume = 256GB is less than the 300GB" in said


def test_adopted_storage_has_its_own_size_and_must_be_here_and_free(check, refusal):
    adopt = {"volumeId": "ocid1.volume.oc1..a", "homeId": "ocid1.filesystem.oc1.us_ashburn_1.a"}
    edits = {"storage": {"fileStorage": "home", "adopt": adopt}}
    volume = {"availabilityDomain": AD1, "sizeInGbs": "4096"}
    assert check(edits, getVolume=volume, getFileSystems={"fileSystems": [{"state": "ACTIVE"}]}) == ""
    assert check.config.storage.size == 4096
    assert f"is in {AD2}" in refusal(edits, getVolume=volume | {"availabilityDomain": AD2})
    attached = {"volumeAttachments": [{"instanceId": "old-bastion", "state": "ATTACHED"}]}
    said = refusal(edits, getVolume=volume, getVolumeAttachments=attached)
    assert "still attached to old-bastion" in said
    assert "homeId is no file system" in said


@pytest.mark.parametrize("typed", ["AD-2", "ad-2", "2", "US-ASHBURN-AD-2", AD2])
def test_each_spelling_of_a_domain_gives_its_full_name(check, typed):
    assert check({"availabilityDomain": typed}) == ""
    assert check.config.availability_domain == AD2


@pytest.mark.parametrize("typed", ["AD-3", "PHX-AD-1", "ABCD:US-ASHBURN-AD-1"])
def test_a_domain_that_the_tenancy_lacks_is_refused_with_those_it_has(refusal, typed):
    assert f"Use one of: {AD1}, {AD2}." in refusal({"availabilityDomain": typed})


def test_a_short_domain_needs_an_answer(refusal):
    assert "Give its full name" in refusal({"availabilityDomain": "1"}, getAvailabilityDomains=DENIED)


@pytest.mark.parametrize(
    ("answers", "says"),
    [
        ({"getVcn": DENIED, "getSubnet": DENIED}, "3 problems"),
        ({"getSubnet": subnets(vcnId="other")}, "in another VCN"),
        ({"getSubnet": subnets(availabilityDomain=AD2)}, f"only in {AD2}"),
        ({"getSubnet": subnets(prohibitPublicIpOnVnic=True)}, "bastion.publicIp to false"),
        ({"getSubnet": subnets(public="10.0.0.0/25")}, "different address blocks"),
        ({"getSubnet": subnets(public="10.1.0.0/30")}, "too small"),
        ({"getSubnet": subnets(private="10.1.4.0/29")}, "5 addresses for the 6"),
        (
            {
                "getVcn": {"cidrBlocks": ["10.224.0.0/16"]},
                "getSubnet": subnets("10.224.0.0/24", "10.224.1.0/24"),
            },
            "the RDMA network uses",
        ),
        ({"getPrivateIps": {"privateIps": [{"id": "taken"}]}}, "10.1.0.2, is in use"),
    ],
)
def test_an_existing_network_that_would_not_work(refusal, answers, says):
    assert says in refusal({"network": NETWORK} | group(6), **answers)


def listing(*rules, compartment="of-the-vcn"):
    """Both subnets have the one security list, which is in that compartment."""
    own = {"id": "list", "displayName": "site-rules", "ingressSecurityRules": list(rules)}
    unused = {"id": "unused", "ingressSecurityRules": [{"protocol": "all", "source": "0.0.0.0/0"}]}
    return {
        "getSubnet": subnets(securityListIds=["list"], compartmentId="of-the-subnet"),
        "getVcn": {"cidrBlocks": ["10.1.0.0/16"], "compartmentId": "of-the-vcn"},
        "getSecurityLists": lambda a: {
            "securityLists": [unused, *[own] * (a["compartmentId"] == compartment)]
        },
    }


def tcp(low, high, source="10.1.0.0/16"):
    return {"protocol": "6", "source": source, "tcpOptions": [{"min": low, "max": high}]}


@pytest.mark.parametrize(
    "rule",
    [
        {"protocol": "all", "source": "10.0.0.0/8"},
        {"protocol": "6", "source": "0.0.0.0/0"},
        {"protocol": "17", "source": "10.1.9.9/32", "udpOptions": [{"min": 2048, "max": 2050}]},
        tcp(1024, 65535),
        tcp(0, 0),
    ],
)
def test_a_security_list_that_lets_other_hosts_reach_nfs_stops_a_first_deploy_only(check, refusal, rule):
    says = f"site-rules of oci-slurm:network.privateSubnetId admits NFS from {rule['source']}"
    assert says in refusal({"network": NETWORK}, **listing(rule))
    assert says in check({"network": NETWORK}, getInstances=running(), **listing(rule))


def test_security_lists_that_keep_other_hosts_from_nfs_pass_and_one_that_is_not_found_does_not(
    check, refusal
):
    harmless = [
        tcp(22, 22, "0.0.0.0/0"),
        tcp(2049, 2049, "192.168.0.0/16"),
        {"protocol": "1", "source": "10.1.0.0/16"},
        {"protocol": "all", "source": "::/0"},
        {"protocol": "all", "source": "all-iad-services", "sourceType": "SERVICE_CIDR_BLOCK"},
    ]
    assert check({"network": NETWORK}, **listing(*harmless)) == ""
    assert "security list list is not in" in refusal({"network": NETWORK}, **listing(compartment="another"))
