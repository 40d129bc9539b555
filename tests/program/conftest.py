"""Runs of the real program. Each takes a good part of a second, so tests share them."""

import json
import runpy
from pathlib import Path

import pulumi
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pulumi.runtime import rpc

from oci_slurm.config.stackfile import read_stack_file
from oci_slurm.offline import run_offline
from oci_slurm.scripts.layout import RESULT_MARK

ROOT = Path(__file__).parents[2]
MINIMAL = read_stack_file(ROOT / "tests/config/Pulumi.minimal.yaml").entries
ANSWERED = {"id": "answer"}


def _revealed(value):
    if isinstance(value, dict):
        if rpc.is_rpc_secret(value):
            return _revealed(value["value"])
        return {key: _revealed(item) for key, item in value.items()}
    return [_revealed(item) for item in value] if isinstance(value, list) else value


class Cloud(pulumi.runtime.Mocks):
    """Answers as OCI and the hosts would. `outputs` overrides that, by resource name."""

    HOST_KEY = "ssh-ed25519 AAAAfakeHostKey"
    NODE_KEY = "ssh-ed25519 AAAAfakeNodeKey"

    def __init__(self, outputs=None, private_ips=("fake-private-ip",), **answers):
        """`answers` overrides look-ups by name: a result, a function of the arguments, or an error's text.

        None is a 404, for which Oracle's provider gives an empty result and no error.
        """
        self.outputs, self.private_ips, self.answers = outputs or {}, private_ips, answers
        self.asked, self.subscriptions = [], []
        self.inputs = {}
        """By resource name, with secrets revealed."""

    def new_resource(self, args):
        if not args.custom:
            return "", {}
        self.inputs[args.name] = _revealed(args.inputs)
        if args.typ.endswith(":AppCatalogSubscription"):
            self.subscriptions.append({"listingResourceVersion": args.inputs["listingResourceVersion"]})
        result = {"oldBootId": "", "nodeKey": self.NODE_KEY, "mounts": {"/home": "here"}}
        result["bandwidth"] = {"gpu": {"busbwGBps": 1, "nodes": 2, "simulated": True}}
        stdout = self.HOST_KEY if "host-key" in args.name else RESULT_MARK + json.dumps(result)
        answers = {
            "AppCatalogListingResourceVersionAgreement": {
                "eulaLink": "",
                "oracleTermsOfUseLink": "fake-terms",
                "signature": "fake-signature",
                "timeRetrieved": "fake-time",
            },
            "AppCatalogSubscription": {"listingResourceId": "fake-listed-image"},
            "MountTarget": {"exportSetId": "fake-export-set", "ipAddress": "172.16.4.9"},
            "Command": {"stdout": f"Welcome\n{stdout}"},
            "Instance": {"bootVolumeId": f"boot-of-{args.name}", "privateIp": f"address-of-{args.name}"},
            "PublicIp": {"ipAddress": "198.51.100.7"},
            "VolumeAttachment": {"iqn": "iqn.fake", "ipv4": "192.0.2.2", "port": 3260},
        }
        state = args.inputs | answers.get(args.typ.rpartition(":")[2], {}) | self.outputs.get(args.name, {})
        return state.pop("id", f"id-of-{args.name}"), state

    def call(self, args):
        function = args.token.rpartition(":")[2]
        self.asked.append((function, args.args))
        if function in self.answers:
            answer = self.answers[function]
            answer = answer(args.args) if callable(answer) else answer
            if answer is None:
                return {}, []
            return ({}, [("", answer)]) if isinstance(answer, str) else (ANSWERED | answer, [])
        if function == "getPrivateIps":
            return ANSWERED | args.args | {"privateIps": [{"id": found} for found in self.private_ips]}, []
        if function == "getAppCatalogSubscriptions":
            return ANSWERED | {"appCatalogSubscriptions": list(self.subscriptions)}, []
        if function != "getServices":
            return ANSWERED, []
        names = {"storage": "OCI IAD Object Storage", "all": "All IAD Services In Oracle Services Network"}
        return ANSWERED | {
            "services": [{"id": f"id-{k}", "cidrBlock": f"{k}-iad", "name": names[k]} for k in names]
        }, []


class Run:
    def __init__(self, config, cloud=None):
        self.plan = run_offline(lambda: runpy.run_path(str(ROOT / "__main__.py")), config, cloud=cloud)
        self.inputs = cloud.inputs if cloud else None
        self.resources = {r.name: r for r in self.plan.resources if r.custom}

    def of_type(self, suffix):
        found = [r for r in self.resources.values() if r.type.endswith(suffix)]
        assert found
        return found

    @property
    def nodes(self):
        return [r for r in self.of_type(":Instance") if "GpuNodes" in r.urn]

    def payload(self, stage):
        return json.loads(self.inputs[f"cluster-{stage}"]["stdin"])

    def before(self, name):
        """All that a resource waits for, by `depends_on` alone."""
        by_urn = {r.urn: r for r in self.plan.resources}
        seen, left = set(), list(self.resources[name].depends_on)
        while left:
            if (urn := left.pop()) not in seen:
                seen.add(urn)
                left += by_urn[urn].depends_on
        return {by_urn[urn].name for urn in seen}

    def changed_from(self, earlier):
        """The resources in both runs that Pulumi would update, without the `cluster-` of their names."""

        def compared(run, name):
            ignored = run.resources[name].options.get("ignoreChanges", [])
            return {key: value for key, value in run.inputs[name].items() if key not in ignored}

        both = {name for name in self.inputs.keys() & earlier.inputs.keys() if not name.endswith("-attempts")}
        return {
            name.removeprefix("cluster-") for name in both if compared(self, name) != compared(earlier, name)
        }


def _key_pair():
    key = Ed25519PrivateKey.generate()
    forms = serialization.Encoding, serialization.PrivateFormat, serialization.PublicFormat
    private = key.private_bytes(forms[0].PEM, forms[1].OpenSSH, serialization.NoEncryption())
    return private.decode(), key.public_key().public_bytes(forms[0].OpenSSH, forms[2].OpenSSH).decode()


@pytest.fixture(scope="session")
def settings():
    """What `deployed` sets besides the minimal file."""
    private, public = _key_pair()
    return {
        "adminCidrs": ["203.0.113.0/24", "198.51.100.200"],
        "ngcApiKey": "marker-ngc-key",
        "sshPrivateKey": private,
        "sshPublicKey": [public],
        "tags": {"team": "vision"},
    }


@pytest.fixture(scope="session")
def cloud_type():
    return Cloud


@pytest.fixture(scope="session")
def deploy(settings):
    def run(cloud=None, **edits):
        own = {key if ":" in key else f"oci-slurm:{key}": value for key, value in (settings | edits).items()}
        return Run(MINIMAL | own, cloud or Cloud())

    return run


@pytest.fixture(scope="session")
def deployed(deploy):
    return deploy()


@pytest.fixture(scope="session")
def preview():
    return Run(MINIMAL)


@pytest.fixture
def other_key():
    return _key_pair()[1]
