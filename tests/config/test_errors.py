import pytest

from oci_slurm.config import ConfigError, load_config

URL = "https://objectstorage.example.com/p/marker/n/space/b/images/o/gpu.oci"
LISTING = {"listingId": "ocid1.appcataloglisting.oc1..example", "version": "1", "acceptTerms": True}
SUBNET = "ocid1.subnet.oc1..example"
EXISTING = {"vcnId": "ocid1.vcn.oc1..example", "publicSubnetId": SUBNET + "a", "privateSubnetId": SUBNET}
GROUP = {"shape": "BM.GPU4.8", "count": 2}


def _group(name="gpu", **edits):
    return {"nodeGroups": {name: GROUP | edits}}


def _image(**source):
    return {"image": source | {"os": "ubuntu-24.04"}}


@pytest.mark.parametrize(
    ("edits", "key", "says"),
    [
        ({"adminCidrs": "203.0.113.9/24"}, "adminCidrs[0]", "Write 203.0.113.0/24 for the range"),
        ({"adminCidrs": "2001:db8::/32"}, "adminCidrs[0]", "not an IPv4"),
        ({"adminCidrs": []}, "adminCidrs", "is empty"),
        ({"adminCidrs": "[203.0.113.0/24"}, "adminCidrs", "not a valid list"),
        ({"adminCidrs": [f"203.0.113.{n}" for n in range(199)]}, "adminCidrs", "198 at most"),
        ({"availabilityDomain": "Ashburn"}, "availabilityDomain", "oci iam availability-domain list"),
        ({"bastion": {"shape": "VM.GPU.A10.1"}}, "bastion.shape", "has GPUs"),
        ({"bastion": {"shape": "vm.standard.a1.flex"}}, "bastion.shape", "Arm"),
        ({"bastion": {"ocpus": 1, "memory": "128GB"}}, "bastion.memory", "1GB to 64GB"),
        ({"boot_timeout": 60}, "boot_timeout", "Did you mean bootTimeout?"),
        ({"clusterName": "My_Cluster"}, "clusterName", "lower-case"),
        ({"compartmentId": "ocid1.image.oc1..example"}, "compartmentId", "ocid1.compartment"),
        ({"containers": {"c": {"image": "a", "users": "ada"}}}, "containers", "ada, who has no account"),
        ({"definedTags": {"CostCenter": "1"}}, "definedTags.CostCenter", "NAMESPACE.KEY"),
        ({"definedTags": {"a.b": "1", "a": {"b": "2"}}}, "definedTags", "a.b twice"),
        (_image(), "image.id", "image.url or image.marketplace"),
        (_image(id="ocid1.image.oc1..example", url=URL), "image.id", "beside image.url"),
        (_image(url="https://example.com/gpu.qcow2"), "image.url", "Object Storage"),
        (
            _image(marketplace=LISTING | {"acceptTerms": None}),
            "image.marketplace.acceptTerms",
            "terms of use",
        ),
        (
            _image(marketplace=LISTING | {"acceptTerms": False}),
            "image.marketplace.acceptTerms",
            "must be true",
        ),
        (
            _image(marketplace=LISTING | {"listing": "x"}),
            "image.marketplace.listing",
            "Did you mean listingId?",
        ),
        ({"network": {"bastionIp": "172.16.0.1"}}, "network", "from 172.16.0.2 to 172.16.0.254"),
        ({"network": EXISTING | {"bastionIp": "192.168.0.9"}}, "network.bastionIp", "RDMA"),
        ({"network": {"vcnId": EXISTING["vcnId"]}}, "network", "publicSubnetId and privateSubnetId"),
        ({"network": EXISTING | {"vcnCidr": "10.0.0.0/16"}}, "network", "are looked up"),
        ({"network": EXISTING | {"publicSubnetId": SUBNET}}, "bastion", "bastion.publicIp to false"),
        ({"network": EXISTING, "userCidrs": [f"198.51.100.{n}" for n in range(120)]}, "network", "120 SSH"),
        ({"userCidrs": [f"198.51.100.{n}" for n in range(198)]}, "network", "198 SSH rules"),
        ({"storage": {"backup": "daily"}}, "storage.backup", "bronze, silver, gold"),
        ({"storage": {"adopt": {"homeId": "ocid1.filesystem.oc1..a"}}}, "storage.adopt", "Add home"),
        (
            {
                "network": {"privateCidr": "172.16.4.0/29"},
                "storage": {"fileStorage": "data"},
                **_group(count=3),
            },
            "storage",
            "needs 3 addresses",
        ),
        ({"network": {"vcnCidr": "10.224.0.0/16"}}, "network.vcnCidr", "RDMA"),
        ({"network": {"vcnCidr": "192.168.8.0/21"}}, "network.vcnCidr", "RDMA"),
        ({"network": {"publicCidr": "172.16.4.0/24"}}, "network", "overlapping"),
        ({"network": {"privateCidr": "172.17.0.0/24"}}, "network.privateCidr", "172.16.0.0/21"),
        ({"network": {"privateCidr": "172.16.4.0/29"}, **_group(count=6)}, "nodeGroups", "room for 5"),
        ({"nodeGroups": {}}, "nodeGroups", "count 0"),
        ({"nodeGroups": '{"a": {}, "a": {}}'}, "nodeGroups", "a is given twice"),
        ({"nodeGroups": {name: GROUP | {"count": 2049} for name in "ab"}}, "nodeGroups", "4096 at most"),
        (_group(count=10**9), "nodeGroups.gpu.count", "4096 or less"),
        (_group(count=True), "nodeGroups.gpu.count", "whole number"),
        (_group(count=2.5), "nodeGroups.gpu.count", "whole number"),
        (_group(exclude=[2]), "nodeGroups.gpu.exclude", "does not exist"),
        (_group(local_disk=False), "nodeGroups.gpu.local_disk", "Did you mean localDisk?"),
        (_group(localDisk=False, bootVolume=256), "nodeGroups.gpu.bootVolume", "512GB"),
        (_group(minBusbw={"oneNode": "inf"}), "nodeGroups.gpu.minBusbw.oneNode", "must be a number"),
        (_group(nccl={"NCCL_ALGO": "a\nb"}), "nodeGroups.gpu.nccl.NCCL_ALGO", "one line"),
        (_group(shape="BM.GPU.H100"), "nodeGroups.gpu.shape", "Did you mean BM.GPU.H100.8?"),
        (_group("all"), "nodeGroups.all", "Slurm reserves"),
        ({"oci-slurm:region": "us-ashburn-1"}, "region", "Did you mean oci:region?"),
        ({"size": "2TB"}, "size", "Did you mean storage.size or monitoring.size?"),
        ({"sshPublicKey": "~/.ssh/id_ed25519.pub"}, "sshPublicKey[0]", "Give the text"),
        ({"sshPublicKey": "---- BEGIN SSH2 PUBLIC KEY ----\nAAAA"}, "sshPublicKey[0]", "ssh-keygen -i"),
        ({"storage": {"size": "1,024GB"}}, "storage.size", "500GB or 20TB"),
        ({"storage": {"size": "33TB"}}, "storage.size", "50GB to 32TB"),
        ({"monitoring": {"interval": "5m"}}, "monitoring.interval", "from 2s to 2m"),
        ({"monitoring": {"retention": "999999d"}}, "monitoring.retention", "from 1d to 3650d"),
        ({"monitoring": {"remoteWrite": "https://a.example/%zz"}}, "monitoring.remoteWrite", "Write it like"),
        (
            {"monitoring": {"remoteWrite": "https://a.example:99999"}},
            "monitoring.remoteWrite",
            "Write it like",
        ),
        ({"monitoring": {"remoteWriteLogin": "a"}}, "monitoring.remoteWriteLogin", "Set remoteWrite too"),
        ({"storage.size": "2TB"}, "storage.size", "--path 'storage.size'"),
        ({"tags": {"OCI-Slurm-Role": "x"}}, "tags.OCI-Slurm-Role", "not a tag key"),
        ({"tags": {"Team": "a", "team": "b"}}, "tags", "team twice"),
        ({"tags": {"team": "x" * 257}}, "tags.team", "256 characters"),
        ({"tags": dict.fromkeys("abcdefgh", "x")}, "tags", "7 at most"),
        ({"tags": {"a": "x" * 2**20}}, None, "over 1 MB"),
        ({"users": {"a": {"uid": 2000}, "b": {"uid": 2000}}}, "users", "uid 2000"),
        ({"users": {"backup": {"uid": 2000}}}, "users.backup", "already have"),
        ({"users": {"ada": None}}, "users.ada.uid", "--path users.ada.uid"),
    ],
)
def test_one_mistake_gives_one_problem(problems, edits, key, says):
    (problem,) = problems(**edits)
    assert problem.key == (f"oci-slurm:{key}" if key else "config")
    assert says in problem.message


@pytest.mark.parametrize("name", ["gpu[0]", "a,b", "gpu_a", "gpu.a", "GPU", "8gpu", "gpu-", "gpü", "g" * 41])
def test_names_that_slurm_or_dns_would_mangle(problems, name):
    (problem,) = problems(**_group(name))
    assert "cannot start a host name" in problem.message


@pytest.mark.parametrize("key", ["oci_slurm:storage", "ocislurm:storage", "oci:storage"])
def test_a_key_in_the_wrong_namespace(problems, key):
    (problem,) = problems(**{key: {}})
    assert str(problem) == f"{key} is not a known key. Did you mean oci-slurm:storage?"


def test_an_unfinished_group_is_not_taken_for_a_removed_one(problems):
    found = problems(nodeGroups={"gpu": None, "other": GROUP})
    assert [p.key for p in found] == ["oci-slurm:nodeGroups.gpu.shape", "oci-slurm:nodeGroups.gpu.count"]


def test_all_problems_come_at_once_with_their_values(problems):
    found = problems(adminCidrs="me", storage={"size": "big"}, **_group(count=-1, shape="T4"))
    assert [(p.key.partition(":")[2], p.value) for p in found] == [
        ("adminCidrs[0]", '"me"'),
        ("nodeGroups.gpu.shape", '"T4"'),
        ("nodeGroups.gpu.count", '"-1"'),
        ("storage.size", '"big"'),
    ]


def test_a_flood_of_problems_is_cut_short(problems):
    found = problems(**{f"key{n}": "x" for n in range(150)})
    assert (len(found), found[-1].message) == (101, "has 50 more problems. Fix these first.")


def test_empty_config_says_how_to_set_each_required_key():
    with pytest.raises(ConfigError) as caught:
        load_config({})
    assert len(caught.value.problems) == 7
    assert all("Run: pulumi config set " in problem.message for problem in caught.value.problems)


def test_a_private_key_given_as_the_public_one_is_named_and_not_shown(problems, key_pair):
    for private in (key_pair()[0], "PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\nmarker"):
        (problem,) = problems(sshPublicKey=private)
        assert problem.value is None
        assert problem.message.startswith("is a private key")


def test_keys_that_would_not_log_in(problems, key_pair):
    private, public = key_pair()
    assert "goes with no key" in problems(sshPrivateKey=private)[0].message
    assert "several keys on one line" in problems(sshPublicKey=f"{public} {public}")[0].message
    assert "metadata" in problems(sshPublicKey=[f"{public} {'x' * 16000}"] * 2)[0].message


@pytest.mark.parametrize(
    "edits",
    [
        {"mirror": "https://ada:marker@example.com/files"},
        {"mirror": "https://example.com/files?token=marker"},
        _image(url=URL.replace("https", "http")),
        _image(url="marker"),
        _image(id=URL),
        {"ngcApiKey": "$marker"},
        {"ngcApiKey": "[marker"},
        {"ngcKey": "marker"},
        {"clusterName": "nvapi-marker_"},
    ],
)
def test_problems_show_no_secret(problems, edits):
    (problem,) = problems(**edits)
    assert "marker" not in str(problem)
