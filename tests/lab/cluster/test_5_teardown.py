import itertools
import os
import re
import signal

import pytest

SPEAKS = r" \(\d+s\) (\[.*\]; )?\w"


@pytest.fixture(scope="module")
def destroyed(lab, first_deploy):
    """Every host loses power in the middle of a job, and the stack is destroyed."""
    lab.wait_until_idle()
    lab.ssh("echo kept > heirloom; srun -J ancestor true")
    lab.start_job("gpu-1", "-J survivor")
    lab.ssh("sleep 6; sync")
    for host in lab.instances():
        lab.fault(host, "power-off")
    hosts = list(lab.instances())
    printed = lab.run("pulumi", "destroy", "--yes", "--skip-preview")
    for host in hosts:
        (lab.root / "faults" / host).unlink()
    return printed


def test_destroy_needs_no_host_keeps_only_the_data_volume_and_says_so(lab, destroyed):
    assert lab.instances() == {}
    assert lab.resources("Vcn") == []
    (volume,) = lab.resources("Volume")
    assert f"storage.adopt.volumeId {volume['id']}" in destroyed

    from_nothing = lab.run("pulumi", "preview")
    for stage in ("access", "os-updates", "storage", "slurm", "containers", "pyxis", "nccl-validation"):
        assert f"command:remote:Command cluster-{stage} create" in from_nothing


def kill_at(lab, stage):
    """Once the stage has printed something, if it is one that does."""
    sign = f"Command cluster-{stage} (creating|updating)" + (
        "" if stage in ("bastion-reboot", "secrets") else SPEAKS
    )
    with lab.start_up() as killed:
        printed = list(itertools.takewhile(lambda line: not re.search(sign, line), killed.stdout))
        assert "Duration" not in "".join(printed), "".join(printed)
        lab.kill(killed)


@pytest.mark.long
def test_a_new_stack_adopts_the_volume_and_converges_though_killed_in_every_stage(lab, destroyed):
    (volume,) = lab.resources("Volume")
    lab.edit(storage={"adopt": {"volumeId": volume["id"]}})
    lab.setting("nodeGroups")["gpu"]["count"] = 2
    on_the_bastion = "access bastion-updates bastion-reboot data-volume people controller secrets software"
    for stage in (*on_the_bastion.split(), "first-contact"):
        kill_at(lab, stage)
    with lab.start_up() as cut_off:
        assert any(re.search(f"os-updates creating{SPEAKS}", line) for line in cut_off.stdout)
        lab.ssh("sudo pkill -KILL --uid oci-slurm sshd")
        assert cut_off.stdout.read() and cut_off.wait() == 1
    for stage in ("os-updates", "storage", "slurm", "containers", "pyxis", "tools"):
        kill_at(lab, stage)
    lab.edit(containers={"pytorch": {"image": "nvcr.io/nvidia/pytorch:3"}})
    kill_at(lab, "builds")
    kill_at(lab, "nccl-validation")
    lab.up()
    assert (sorted(lab.states()), lab.drained()) == (["gpu-0", "gpu-1"], {})
    lab.job_nodes(lab.ssh("squeue -h -n survivor -o %i").strip(), restarts=1)
    lab.ssh("scancel -n survivor")
    lab.wait_until_idle()
    assert lab.ssh("srun -N2 cat heirloom") == "kept\n" * 2
    assert "COMPLETED" in lab.ssh("sacct -n -X --name=ancestor -o State")
    assert (len(lab.instances()), lab.resources("Volume")) == (3, [volume])


def test_lab_down_leaves_nothing_also_after_an_interrupted_run(lab):
    lab.cli("lab", "down")
    assert lab.traces() == lab.traces_before

    # A volume that this lab never made, as in a real stack's file. It must get as far as serving it.
    with lab.start_up(storage={"adopt": {"volumeId": "ocid1.volume.lab..elsewhere"}}) as interrupted:
        assert any("data-volume: nfs-server" in line for line in interrupted.stdout)
        assert all(lab.traces()[kind] for kind in ("processes", "loop devices", "cgroups"))
        # Only the command itself: Pulumi and its providers are left running.
        os.kill(interrupted.pid, signal.SIGKILL)
        lab.cli("lab", "down")
    assert lab.traces() == lab.traces_before
    assert "no lab is running" in lab.run("true", code=2)
