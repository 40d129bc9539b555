"""A first deploy straight onto the release that Ubuntu and Oracle Linux get."""

import json
import re

import pytest
from lab.cluster.test_2_scheduling import *  # noqa: F403

from oci_slurm.config.systems import DEFAULT_SLURM
from oci_slurm.scripts.contract.encoding import decode, dumps
from oci_slurm.scripts.contract.payloads import Controller
from oci_slurm.scripts.engine.job import Job
from oci_slurm.scripts.engine.steps import inputs_from, prepare
from oci_slurm.scripts.layout import ARTIFACTS, HOST_COMMAND, RESULT_MARK, STATE


@pytest.fixture(scope="module")
def deployed(lab):
    lab.edit(slurm={"version": DEFAULT_SLURM})
    lab.up()


@pytest.fixture
def cluster(lab, deployed):
    lab.wait_until_idle()
    yield lab
    lab.ssh("squeue --noheader --format=%F | xargs -r scancel")


def build(cluster, **changes):
    """Runs the step that builds Slurm as the last deploy did, but for these inputs."""
    payload = decode(Controller, json.loads(cluster.ssh(f"sudo cat {STATE}/payloads/controller.json")))
    job = dumps(Job("test", prepare("build-slurm", inputs_from(payload) | changes)))
    return json.loads(cluster.ssh(f"sudo {HOST_COMMAND} job", stdin=job).rpartition(RESULT_MARK)[2])


def test_every_daemon_runs_the_build_and_no_package_of_slurm_is_installed(cluster):
    programs = cluster.ssh(
        "pdsh -N -w localhost,gpu-[0-1] 'for pid in $(sudo pidof slurmdbd slurmctld slurmd); do "
        "sudo readlink /proc/$pid/exe; done; ls /usr/bin | grep -x srun; true'"
    ).split()
    assert len(programs) >= 4
    assert all(program.startswith(f"/opt/slurm/{DEFAULT_SLURM[:5]}.") for program in programs)
    assert set(cluster.ssh("sinfo --Node --noheader --format=%v").split()) == {programs[0].split("/")[3]}


def test_the_module_for_logins_finds_its_libraries(cluster):
    assert "not found" not in cluster.on("gpu-0", "ldd /opt/slurm/*/lib/security/pam_slurm_adopt.so")


def test_the_daemons_accept_every_setting(cluster):
    logs = cluster.ssh("pdsh -N -w localhost,gpu-0 'sudo sh -c \"cat /var/log/slurm/*.log\"'")
    assert "slurmctld version" in logs
    assert (
        re.findall(r"(?im)^.*(?:defunct|deprecated|no longer|unrecognized|not supported|fatal).*$", logs)
        == []
    )


def test_a_user_runs_a_container_on_two_nodes_and_is_charged_for_it(cluster):
    # Slurm counts whole seconds, and a job of none is charged nothing.
    work = "sh -c 'nvidia-smi -L; sleep 3'"
    job = f"srun -J counted -N2 --gres=gpu:2 -t 1 --mpi=pmi2 --container-name=pytorch {work}"
    assert cluster.login("alice", "alice", job).count("NVIDIA A100") == 4
    charged = "sacct -X -n -P -u alice --name=counted -o Account,State,AllocTRES"
    cluster.wait_until(lambda: re.match(r"vision\|COMPLETED\|.*gres/gpu=4", cluster.ssh(charged)), 30)
    assert "alice" in cluster.run("oci-slurm", "usage")


def test_slurm_passes_on_the_image_that_a_batch_job_asks_for(cluster):
    batch = "sbatch -Q --wait -t 1 -o asked.out --container-name=pytorch --container-image=ubuntu --wrap true"
    assert "pytorch is your admin's" in cluster.ssh(f"{batch}; cat asked.out")


def test_no_switch_tree_reorders_the_ranks(cluster):
    assert re.search(r"TopologyPlugin += topology/(flat|default)", cluster.ssh("scontrol show config"))


def test_a_user_reaches_the_node_of_their_job(cluster):
    job = cluster.login("dana", "dana", "sbatch --parsable -w gpu-1 -t 5 -o /dev/null --wrap 'sleep 200'")
    cluster.wait_until(lambda: cluster.job_state(job.strip()) == "RUNNING")
    assert cluster.login("dana", "dana", "ssh -oBatchMode=yes gpu-1 whoami") == "dana\n"


def test_a_second_up_changes_nothing(cluster):
    assert re.search(r"Resources:\s+\d+ unchanged", cluster.up("--expect-no-changes"))


def test_a_withdrawn_release_is_built_again_from_the_source_that_the_cluster_kept(cluster):
    version = cluster.ssh("sinfo --version").split()[1]
    withdrawn = f"{cluster.ssh('sudo grep -oh http://[0-9.]*/ /etc/apt/sources.list').strip()}gone"
    other_system = f"{ARTIFACTS}/slurm/{version}-another-system.tar.gz"
    url = f"{withdrawn}/slurm-{version}.tar.bz2"
    assert build(cluster, SLURM_BUILD_URL=url, SLURM_BUILD_ARCHIVE=other_system)["failure"] == ""
    assert "./sbin/slurmd" in cluster.ssh(f"tar --list --file {other_system}").split()

    never_fetched = {
        "SLURM_BUILD": "26.05.0",
        "SLURM_BUILD_URL": f"{withdrawn}/slurm-26.05.0.tar.bz2",
        "SLURM_BUILD_ARCHIVE": f"{ARTIFACTS}/slurm/26.05.0-debian-13.tar.gz",
    }
    result = build(cluster, **never_fetched)
    assert result["failure"]
    assert f"set slurm.version to the newest release of 26.05 at {withdrawn}/" in result["log"]
