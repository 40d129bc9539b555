"""What the program makes of a provider that gives empty, stale or no answers. None is a 404."""

import json

import pulumi
import pytest
from program.test_preflight import A100, IMAGE, NETWORK, group, instance, running

from oci_slurm import GpuCluster
from oci_slurm.cloud import strays
from oci_slurm.testing import deploy as deploy_program
from oci_slurm.testing import example_config

NEWER = {"id": "ocid1.image.oc1..newer", "os": "ubuntu-24.04"}
LISTING = {"listingId": "ocid1.appcataloglisting.oc1..a", "version": "2", "acceptTerms": True}
MARKETPLACE = {"image": {"marketplace": LISTING, "os": "oracle-linux-8"}}
NATIVE = {"bootVolumeType": "ISCSI", "firmware": "UEFI_64", "networkType": "VFIO"}
ADOPTED = {"fileStorage": "data", "adopt": {"dataId": "ocid1.filesystem.oc1..a"}}
RESERVED = group(2, capacityReservationId="ocid1.capacityreservation.oc1..a")


def attached(boot_volumes=(), addresses=()):
    """OCI's listings, from pairs of a host and what it has."""
    links = [
        {"instanceId": f"id-of-cluster-{host}", "state": "ATTACHED"}
        for host, _ in (*boot_volumes, *addresses)
    ]
    boots = [link | {"bootVolumeId": pair[1]} for link, pair in zip(links, boot_volumes, strict=False)]
    cards = [link | {"vnicId": pair[1]} for link, pair in zip(links[len(boots) :], addresses, strict=True)]
    private = [{"id": "a", "vnicId": each, "ipAddress": each, "isPrimary": True} for _, each in addresses]
    return {
        "getBootVolumeAttachments": {"bootVolumeAttachments": boots},
        "getVnicAttachments": {"vnicAttachments": cards},
        "getPrivateIps": {"privateIps": private or [{"id": "a"}]},
    }


@pytest.mark.parametrize(
    ("edits", "answers", "key"),
    [
        ({}, {"getInstances": None}, "compartmentId"),
        ({}, {"getInstances": "500-InternalError"}, "compartmentId"),
        ({"availabilityDomain": "AD-1"}, {"getAvailabilityDomains": None}, "compartmentId"),
        ({}, {"getImage": None}, "image.id"),
        ({"image": NEWER}, {"getInstances": running(), "getImage": None}, "image.id"),
        ({"bastion": {"imageId": NEWER["id"]}}, {"getImage": None}, "bastion.imageId"),
        (MARKETPLACE, {"getAppCatalogListingResourceVersion": None}, "image.marketplace"),
        ({"network": NETWORK}, {"getVcn": None, "getSubnet": None}, "network.vcnId"),
        ({"network": NETWORK}, {"getSubnet": None}, "network.publicSubnetId"),
        ({"network": NETWORK}, {"getSubnet": None}, "network.privateSubnetId"),
        (
            {"storage": {"adopt": {"volumeId": "ocid1.volume.oc1..a"}}},
            {"getVolume": None},
            "storage.adopt.volumeId",
        ),
        ({"storage": ADOPTED}, {"getFileSystems": None}, "storage.adopt.dataId"),
        ({"storage": ADOPTED}, {"getInstances": running(), "getFileSystems": None}, "storage.adopt.dataId"),
        (RESERVED, {"getComputeCapacityReservation": None}, "nodeGroups.gpu.capacityReservationId"),
        (
            RESERVED,
            {"getInstances": running(), "getComputeCapacityReservation": None},
            "nodeGroups.gpu.capacityReservationId",
        ),
    ],
)
def test_an_ocid_that_cannot_be_read_is_named_before_anything_is_stored(
    deploy, cloud_type, edits, answers, key
):
    cloud = cloud_type(**answers)
    with pytest.raises(
        pulumi.RunError, match=rf"oci-slurm:{key} = ocid1\..* could not be read.*permission `"
    ):
        deploy(cloud, **edits)
    assert cloud.inputs.keys() <= {"cluster-fleet"}


def test_the_mocks_for_users_have_ocids_that_do_not_exist():
    config = example_config(storage={"adopt": {"volumeId": "ocid1.volume.oc1..missing"}})
    with pytest.raises(pulumi.RunError, match="could not be read"):
        deploy_program(lambda: GpuCluster("cluster", config))


def test_volumes_that_cannot_be_read_do_not_pass_the_shrink_check(deploy, cloud_type):
    with pytest.raises(pulumi.RunError, match=r"volumes of .* could not be read.*inspect volume-family"):
        deploy(cloud_type(getInstances=running(), getBootVolumes=None))


def test_running_hosts_outlive_their_image(deploy, cloud_type):
    assert deploy(cloud_type(getInstances=running(), getImage=None)).nodes


@pytest.mark.parametrize(
    ("instances", "preflight", "relaunched"),
    [
        (running(instance("gpu-0", state="STOPPED"), instance("gpu-1", state="TERMINATED")), True, {"gpu-1"}),
        ({"instances": [instance("gpu-0")]}, False, {"bastion", "gpu-1"}),
        (None, False, set()),
    ],
)
def test_only_a_host_that_oci_is_known_not_to_run_can_be_replaced_for_its_state(
    deploy, cloud_type, instances, preflight, relaunched
):
    run = deploy(cloud_type(getInstances=instances), preflight=preflight)
    for host in run.of_type(":Instance"):
        replacing = host.options.get("replaceOnChanges", [])
        is_relaunched = host.name.removeprefix("cluster-") in relaunched
        assert ("state" in replacing, "state" in host.inputs) == (is_relaunched, is_relaunched)
        assert "#initerror" not in replacing


@pytest.mark.parametrize("stored", ["", "stale"])
def test_what_oci_lists_overrules_an_empty_or_stale_address_and_boot_volume(deploy, cloud_type, stored):
    outputs = {
        f"cluster-{host}": {"bootVolumeId": stored, "privateIp": stored} for host in ("gpu-1", "bastion")
    }
    answers = attached([("gpu-1", "true"), ("bastion", "its-own")], [("gpu-1", "172.16.4.7")])
    run = deploy(cloud_type(outputs, **answers))
    node = run.payload("first-contact")["nodes"][1]
    assert (node["identity"], node["address"]) == (f"id-of-cluster-gpu-1/true/{IMAGE}", "172.16.4.7")
    assert run.plan.outputs["nodes"]["gpu-1"]["address"] == "172.16.4.7"
    assert run.payload("bastion-host-key")["host"] == "id-of-cluster-bastion/its-own"


@pytest.mark.parametrize(
    ("outputs", "answers", "says"),
    [
        ({"cluster-gpu-1": {"privateIp": ""}}, {}, "which address gpu-1 has"),
        ({"cluster-gpu-1": {"bootVolumeId": ""}}, {}, "which boot volume gpu-1 has"),
        ({"cluster-bastion": {"bootVolumeId": ""}}, {}, "which boot volume the bastion has"),
        ({}, {"getVnicAttachments": None}, "addresses could not be read"),
    ],
)
def test_no_stage_is_told_what_oci_does_not_confirm(deploy, cloud_type, outputs, answers, says):
    cloud = cloud_type(outputs, **answers)
    with pytest.raises(pulumi.RunError, match=says):
        deploy(cloud)
    assert "cluster-first-contact" not in cloud.inputs


def test_the_bastions_identity_gains_its_image_only_once_that_changes(deploy, deployed, cloud_type):
    memory = {"cluster-first-bastion-image": {"stdin": IMAGE}}
    same = deploy(cloud_type(memory), bastion={"imageId": IMAGE})
    newer = deploy(cloud_type(memory), bastion={"imageId": NEWER["id"]})
    # As deployed clusters have it.
    unchanged = "id-of-cluster-bastion/boot-of-cluster-bastion"
    assert [run.payload("bastion-host-key")["host"] for run in (deployed, same, newer)] == [
        unchanged,
        unchanged,
        f"{unchanged}/{NEWER['id']}",
    ]


def test_no_node_launches_beside_a_cluster_that_the_state_has_lost(deploy, cloud_type):
    lost = running()
    lost["instances"][0]["id"] = "id-of-cluster-lost"
    cloud = cloud_type(getInstances=lost, **attached([("lost", "boot")]))
    with pytest.raises(pulumi.RunError, match="outside Pulumi's state: id-of-cluster-lost"):
        deploy(cloud)
    assert "cluster-gpu-0" not in cloud.inputs
    with pytest.raises(pulumi.RunError, match="bastion runs more than once"):
        deploy(cloud_type(getInstances={"instances": [*lost["instances"], instance("bastion")]}))


@pytest.mark.parametrize(
    ("lacking", "launching", "outcome"),
    [
        ("", "", "silence"),
        ("gpu-1", "", "refusal"),
        ("gpu-2", "gpu-2", "refusal"),
        ("gpu-2", "", "warning"),
    ],
)
def test_a_host_that_the_state_lacks_is_named_and_never_launched_twice(
    deploy, cloud_type, monkeypatch, lacking, launching, outcome
):
    """The stack file has gpu-0 and gpu-1."""
    nodes = {f"gpu-{index}": instance(f"gpu-{index}") for index in range(3)}
    answer = running(*nodes.values())
    ids = {each["id"] for each in answer["instances"] if each is not nodes.get(lacking)}
    state = strays.State(ids, {nodes[launching]["displayName"]} if launching else set())
    monkeypatch.setattr(strays, "read_state", lambda _: state)
    cloud = cloud_type(getInstances=answer)
    if outcome == "refusal":
        with pytest.raises(pulumi.RunError, match=rf"state: dev-{lacking} \(.*oci-slurm recover"):
            deploy(cloud)
        assert "cluster-bastion" not in cloud.inputs
    else:
        warned = " ".join(each for each in deploy(cloud).plan.messages if "billing" in each)
        assert [name for name, node in nodes.items() if node["id"] in warned] == lacking.split()


def test_an_image_with_other_launch_options_is_refused_only_for_a_reimage(deploy, cloud_type):
    def cloud(**options):
        nodes = [instance(name, launchOptions=[NATIVE]) for name in ("gpu-0", "gpu-1")]
        return cloud_type(getInstances=running(*nodes), getImage={"launchOptions": [NATIVE | options]})

    assert deploy(cloud(), image=NEWER).nodes
    assert deploy(cloud(firmware="BIOS"), image=NEWER, **group(2, "BM.GPU.H100.8")).nodes
    unfit = cloud(bootVolumeType="PARAVIRTUALIZED")
    with pytest.raises(
        pulumi.RunError, match=r"image.id .* gpu-0, gpu-1 \(boot volume type PARAVIRTUALIZED, not ISCSI"
    ):
        deploy(unfit, image=NEWER, **group(2, A100))
    assert list(unfit.inputs) == ["cluster-fleet"]


def test_a_subscription_is_kept_and_a_deleted_one_is_made_again_before_any_launch(deploy, cloud_type):
    (kept,) = deploy(**MARKETPLACE).of_type(":AppCatalogSubscription")
    assert kept.options["retainOnDelete"]
    deleted = {"getAppCatalogSubscriptions": {"appCatalogSubscriptions": []}}
    run = deploy(cloud_type(**deleted), **MARKETPLACE)
    (renewed,) = [each for each in run.of_type(":AppCatalogSubscription") if each.name != kept.name]
    assert renewed.options["retainOnDelete"]
    assert renewed.name in run.before("cluster-gpu-0") & run.before("cluster-bastion")
    unreadable = deploy(cloud_type(getAppCatalogSubscriptions=None), **MARKETPLACE)
    assert len(unreadable.of_type(":AppCatalogSubscription")) == 1


def test_a_destroy_reaches_the_teardown_after_every_instance_and_before_the_network(deploy):
    run = deploy(**{"oci:privateKey": "marker-api-key", "oci:configFileProfile": "GPU"})
    assert all("cluster-teardown" in run.before(host.name) for host in run.of_type(":Instance"))
    assert {"cluster-network-vcn", "cluster-network-private"} <= run.before("cluster-teardown")
    told = run.inputs["cluster-teardown"]
    assert told["tags"].items() <= run.nodes[0].inputs["freeformTags"].items()
    assert told["settings"].items() >= {"privateKey": "marker-api-key", "configFileProfile": "GPU"}.items()
    assert "marker-api-key" not in repr(run.plan)
    stages = [run.inputs[stage.name] for stage in run.of_type("remote:Command")]
    assert "marker-api-key" not in json.dumps(stages)
