"""A cluster that the last release deployed. The lab is today's, as OCI would be: only the program is old."""

import shutil
from pathlib import Path

import pytest
from lab.cluster.conftest import ROOT, new_cluster

from benchmarks.release import offer_old_downloads, released_program
from oci_slurm.config.systems import DEFAULT_SLURM

HOOK = "/etc/enroot/hooks.d/60-admin.sh"
DROP_THE_RANK = '#!/bin/sh\nsed -i /^PMI_RANK=/d "$ENROOT_ENVIRON"\n'


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.lab)
            item.add_marker(pytest.mark.upgrade)


@pytest.fixture(scope="module", params=[DEFAULT_SLURM, "system"])
def released(request):
    """After this, `up` runs the working tree. By default, the same `up` upgrades Slurm."""
    with new_cluster(may_skip=False) as cluster:
        cluster.setting("nodeGroups")["gpu"]["count"] = 3
        del cluster.config["oci-slurm:healing"]
        # That release cannot install its modules beside those of Oracle's image.
        cluster.edit(software={"modules": False, "conda": {"enabled": False}, "apptainer": False})
        program = cluster.folder / "__main__.py"
        program.write_text(released_program(cluster.folder / "release"))
        shutil.copy(ROOT / "Pulumi.yaml", cluster.folder)
        offer_old_downloads()
        # Nor does it give the gate's ranks their own numbers. An admin's hook gets it past that.
        assert "stage nccl-validation failed" in cluster.up(code=1)
        for node in ("gpu-0", "gpu-1", "gpu-2"):
            cluster.ssh(f"ssh {node} sudo install /dev/stdin {HOOK}", stdin=DROP_THE_RANK)
        cluster.up()
        cluster.ssh(f"pdsh -S -w gpu-[0-2] sudo rm {HOOK}")
        program.unlink()
        cluster.edit(slurm={"version": request.param})
        yield cluster
