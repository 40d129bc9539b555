"""The lab's cloud without hosts or a network, and stages that only say that they ran. Needs no root."""

import json
import sys

from oci_slurm.lab import file_storage, hosts, network
from oci_slurm.lab.place import Lab
from oci_slurm.lab.providers.command import StandInCommand
from oci_slurm.lab.providers.oci import LabOci
from oci_slurm.lab.providers.plugin import serve
from oci_slurm.scripts.layout import RESULT_MARK

RESULT = {"nodeKey": "ssh-ed25519 AAAA"}


class Stages(StandInCommand):
    def create(self, kind, inputs, log):
        return inputs | {"stdout": RESULT_MARK + json.dumps(RESULT)}

    def update(self, kind, old, inputs, log):
        return self.create(kind, inputs, log)


def launch(lab, instance):
    (hosts.folder(lab, instance["id"]) / "cloud/iscsi").mkdir(parents=True)


def create_disk(lab, name):
    (lab.root / "disks" / name).touch()
    return 0


if __name__ == "__main__":
    hosts.launch, hosts.create_disk = launch, create_disk
    hosts.describe = hosts.restart = hosts.reimage = hosts.terminate = hosts.delete_disks = lambda *_: None
    network.apply_rules = file_storage.start = file_storage.stop = lambda *_: None
    serve(LabOci(Lab.from_environment()) if sys.argv[1] == "oci" else Stages())
