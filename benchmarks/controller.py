"""A real slurmctld, on the lab's bastion, with our config for 4,096 nodes. No slurmd runs."""

import json
import re
import time
from collections.abc import Iterator

from oci_slurm.bootstrap.builders.slurm import slurm_files
from oci_slurm.bootstrap.sizing import size_of
from oci_slurm.config import load_config
from oci_slurm.config.groups import MAX_NODES
from oci_slurm.lab.stack import SYSTEM
from oci_slurm.scripts import slurm
from oci_slurm.scripts.contract.encoding import dumps
from oci_slurm.scripts.contract.output import read_result
from oci_slurm.scripts.engine.job import Job, Result
from oci_slurm.scripts.engine.steps import inputs_from, prepare
from oci_slurm.scripts.features.slurm import gres, partitions, topology
from oci_slurm.scripts.layout import HOST_COMMAND, STATE

from .deploy import Deploy
from .figures import Figure, exactly
from .plugin import node_address
from .stacks import entries, new_lab

_NODE = "Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=2000000 Gres=gpu:A100:8 Feature=gpu"


def run() -> Iterator[Figure]:
    wanted = entries(MAX_NODES, slurm={"confinement": False})
    wanted["oci-slurm:image"] |= {"os": SYSTEM}
    config, names = load_config(wanted), f"gpu-[0-{MAX_NODES - 1}]"
    size = size_of(config)
    with new_lab() as lab:
        deploy = Deploy(lab)
        deploy.up(0, validation={"enabled": False}, containers={})
        bastion = deploy.bastion
        open_files = int(bastion("ulimit -n"))

        def steps(names: str, inputs: dict[str, str]) -> None:
            printed = bastion(f"sudo {HOST_COMMAND} job", dumps(Job("bench", prepare(names, inputs))))
            assert not read_result(Result, printed).failure, printed

        payload = json.loads(bastion(f"sudo cat {STATE}/payloads/controller.json"))
        payload["files"] = slurm_files(config, "lab", bastion("hostname").strip())
        bastion(f"sudo {HOST_COMMAND} stage controller", json.dumps(payload))
        admin = {"ADMIN_USER": config.admin_user, "ADMIN_UID": bastion("id --user").strip(), "ADMIN_KEYS": ""}
        addresses = "".join(f"{node_address(index)} {name}\n" for index, name in enumerate(config.nodes))
        steps(
            "logins node-hosts system-limits",
            inputs_from(admin, {"node-hosts": addresses}, CAPACITY=size.capacity),
        )

        # Such a node counts as one that could be powered up, and so can be scheduled. With no slurmd to
        # report its GPUs, the controller reads them from a file.
        bastion("sudo tee /etc/slurm/gres.conf", gres.render("A100", 8))
        bastion(f"scontrol create NodeName={names} {_NODE} State=CLOUD")
        places = {
            name: topology.place("gpu", {"block": str(index // 512), "local": str(index // 32)})
            for index, name in enumerate(config.nodes)
        }
        hardware = {"gpu": [partitions.NodeSize(128, 2000000, 8)] * MAX_NODES}
        rendered = {
            "partitions.conf": partitions.render(hardware, True),
            "topology.conf": topology.render(places),
        }
        steps("partitions", rendered)

        began = time.monotonic()
        known = slurm.parse_nodes(bastion("scontrol --all show node"))
        yield exactly("Nodes that slurmctld holds", len(known), MAX_NODES)
        yield Figure("  reading their states", f"{time.monotonic() - began:.1f} s")
        yield exactly("  switches", bastion("scontrol show topology").count("SwitchName="), 128 + 8 + 3)
        running = dict(re.findall(r"^(\w+) += (.*)$", bastion("scontrol show config"), re.MULTILINE))
        yield exactly("  TreeWidth", int(running["TreeWidth"]), size.tree_width)
        yield exactly("  SlurmdTimeout", running["SlurmdTimeout"], f"{size.slurmd_timeout} sec")
        job = f"sbatch --test-only --nodes={MAX_NODES} --gres=gpu:8 --exclusive --time=10 --wrap=true 2>&1"
        yield exactly("  a job on all of them can start", f"on nodes {names}" in bastion(job), True)
        reserve = "scontrol create reservation StartTime=now Duration=10 Users=root Flags=IGNORE_JOBS,OVERLAP"
        bastion(f"{reserve} Nodes={','.join(config.nodes)}")
        yield exactly(
            "  the gate's reservation", f"NodeCnt={MAX_NODES}" in bastion("scontrol show res"), True
        )
        limits = bastion("sudo cat /proc/$(sudo pidof -s slurmctld)/limits")
        yield Figure("  its open files", limits.partition("Max open files")[2].split()[0])
        yield exactly("A login keeps the image's limit on open files", int(bastion("ulimit -n")), open_files)
        startups = f"maxstartups {MAX_NODES}:30:{2 * MAX_NODES}"
        yield exactly("sshd admits a login from each at once", startups in bastion("sudo sshd -T"), True)
