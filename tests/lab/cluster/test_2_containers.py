"""Containers, as an ordinary user meets them."""

import re
import shlex

import pytest
from lab.cluster.researchers import Person

DATA = "/mnt/localdisk/enroot/data/2010"
TORCH = "--container-image=./torch.sqsh --container-name=torch"


@pytest.fixture(scope="module")
def image(lab, first_deploy):
    Person(lab, "dana").run("srun -t5 enroot import -o torch.sqsh docker://nvcr.io#nvidia/pytorch:1")


@pytest.fixture
def dana(cluster, image):
    yield Person(cluster, "dana")
    cluster.ssh("scancel --user=dana")


def inside(options, script):
    return f"srun -Q -t5 {options} bash -c {shlex.quote(script)}"


@pytest.mark.parametrize("mpi", ["pmi2", "pmix"])
def test_every_rank_of_a_two_node_job_has_its_own_rank_variables(dana, mpi):
    rank = {"pmi2": "PMI_RANK", "pmix": "PMIX_RANK"}[mpi]
    look = f"echo $SLURM_PROCID ${rank} $RANK $LOCAL_RANK $WORLD_SIZE $SLURMD_NODENAME $MASTER_ADDR"
    printed = dana.run(inside(f"-w gpu-[0-1] --ntasks-per-node=3 --mpi={mpi} {TORCH}", look))
    lines = sorted(printed.splitlines())
    # Slurm orders the nodes as they registered, so either can come first.
    nodes = ["gpu-0", "gpu-1"] if " gpu-0 " in lines[0] else ["gpu-1", "gpu-0"]
    assert lines == [f"{n} {n} {n} {n % 3} 6 {nodes[n // 3]} {nodes[0]}" for n in range(6)]


def test_two_jobs_with_one_name_have_their_own_mounts_and_exec_joins(dana, cluster):
    dana.run("mkdir -p one two; echo one >one/data; echo two >two/data; rm -f one/ready")
    first = inside(
        f"{TORCH} --container-mounts=$HOME/one:/in", "echo first >/tmp/note; touch /in/ready; sleep 300"
    )
    dana.run(f"sbatch -w gpu-0 -t5 -o /dev/null --wrap {shlex.quote(first)}")
    cluster.wait_until(lambda: "ready" in dana.run("ls one"), seconds=60)
    look = "cat /in/data /tmp/note ~/two/data 2>/dev/null; true"
    assert dana.run(inside("-w gpu-0 --container-name=torch:exec", look)) == "one\nfirst\n"
    second = "-w gpu-0 --container-name=torch --container-mounts=$HOME/two:/in --container-mount-home"
    assert dana.run(inside(second, look)) == "two\ntwo\n"
    batch = "sbatch -Q --wait -w gpu-0 -t5 -o batch.out --container-name=torch --wrap 'cat /etc/os-release'"
    assert "nvidia/pytorch:1" in dana.run(f"{batch}; cat batch.out")


def test_array_tasks_are_all_first_to_use_a_name(dana, cluster):
    task = inside("--container-image=nvcr.io#nvidia/array:1 --container-name=array", "cat /etc/os-release")
    array = f"sbatch -Q --wait -w gpu-1 -t5 --array=1-6 -o first-%a.out --wrap {shlex.quote(task)}"
    printed = dana.run(f"{array}; cat first-*.out")
    assert printed.count("stand-in for nvcr.io/nvidia/array:1") == 6, printed
    assert "unfinished" not in cluster.on(
        "gpu-1", f"sudo ls -A {DATA} /mnt/localdisk/{{enroot/tmp,pyxis/2010}}"
    )


@pytest.mark.parametrize("signal", [pytest.param("", marks=pytest.mark.long), "--signal=KILL"])
def test_a_cancelled_unpack_does_not_break_the_next_job(dana, cluster, signal):
    options = f"-w gpu-0 --container-image=./torch.sqsh --container-name=cancelled{len(signal)}"
    slow = '#!/bin/sh\\n/usr/bin/unsquashfs "$@" etc; touch ~/half-way; exec sleep 300\\n'
    cluster.on("gpu-0", f"printf '{slow}' | sudo install /dev/stdin /usr/local/bin/unsquashfs")
    try:
        dana.run(f"rm -f half-way; sbatch -w gpu-0 -t5 -o /dev/null --wrap 'srun {options} true'")
        cluster.wait_until(lambda: "half-way" in dana.run("ls"), seconds=60)
    finally:
        cluster.on("gpu-0", "sudo rm /usr/local/bin/unsquashfs")
    dana.run(f"scancel --me {signal}")
    cluster.wait_until(lambda: not dana.run("squeue --me -h"), seconds=90)
    assert dana.run(inside(options, "echo whole")) == "whole\n"
    assert "unfinished" not in cluster.on("gpu-0", f"sudo ls -A {DATA}")


@pytest.mark.long
def test_a_change_stays_on_its_node_and_a_name_wins_over_a_missing_image(dana):
    dana.run(inside(f"-w gpu-[0-1] {TORCH}", "[ $SLURMD_NODENAME = gpu-0 ] || touch /changed"))
    again = "-w gpu-[0-1] --container-image=./missing.sqsh --container-name=torch"
    assert dana.run(inside(again, "[ ! -e /changed ] || echo $SLURMD_NODENAME")) == "gpu-1\n"


def test_a_name_that_was_made_from_another_image_is_refused(dana):
    use = "srun -Q -t5 -w gpu-0 --container-name=kept --container-image={} echo ran 2>&1; true".format
    assert dana.run(use("./torch.sqsh")) == "ran\n"
    assert "kept was made from another image" in dana.run(use("nvcr.io#nvidia/pytorch:2"))


def test_the_stack_files_containers_refuse_another_image(dana, cluster):
    use = "srun -Q -t5 -w gpu-1 --container-name={} --container-image={} echo ran 2>&1; true".format
    for run, name in ((dana.run, "common"), (cluster.ssh, "pytorch")):
        assert run(use(name, "nvcr.io/private/pytorch:1")) == "ran\n"
        assert f"{name} is your admin's" in run(use(name, "nvcr.io#nvidia/pytorch:2"))
    batch = "sbatch -Q --wait -w gpu-1 -t5 -o asked.out --container-name=common --container-image=ubuntu"
    assert "common is your admin's" in dana.run(f"{batch} --wrap true; cat asked.out")


def test_an_edited_image_leaves_no_old_copy_in_use_and_saves_a_users_own(dana, cluster):
    def preload(*lines):
        script = f"""
            export INPUT=$(mktemp -d) HOST_NAME=gpu-1; touch $INPUT/sources
            for name in old new; do install -m 644 ~dana/torch.sqsh /var/tmp/$name.sqsh; done
            printf %s {shlex.quote("".join(lines))} | cat /var/lib/oci-slurm/preloads - >$INPUT/preloads
            bash /opt/oci-slurm/current/scripts/engine/shell/run.sh containers preload
        """
        return cluster.on("gpu-1", f"sudo bash -e <<'END'\n{script}\nEND")

    def start(name, script, code=0):
        return dana.run(inside(f"-w gpu-1 --container-name={name}", script), code=code)

    preload("dana team /var/tmp/old.sqsh\n", "* all /var/tmp/old.sqsh\n")
    start("all", "true")
    dana.run("srun -Q -t5 -w gpu-1 enroot remove -f pyxis_team")
    start("team --container-image=./torch.sqsh", "echo hers >/work")
    assert "your admin provides one of that name" in start("team", "true", code=1)
    printed = preload("dana team /var/tmp/new.sqsh\n", "* all /var/tmp/new.sqsh\n")
    assert start(re.search(r"team-saved-\d+", printed)[0], "cat /work") == "hers\n"
    start("team", "test ! -e /work")
    preload()
    assert "does not exist" in start("all", "true", code=1)


def test_an_image_file_starts_without_being_unpacked(dana):
    start = (
        "enroot start --rw torch.sqsh sh -c 'touch /new; cat /etc/os-release; grep -m1 \" / \" /proc/mounts'"
    )
    printed = dana.run(f"srun -t5 {start}")
    assert "nvidia/pytorch:1" in printed
    assert "fuse-overlayfs" in printed


def test_an_export_works_after_a_mount(dana):
    script = """
        enroot create --force --name edited torch.sqsh; enroot start --mount $HOME:/in edited touch /made
        /usr/bin/enroot export --force --output plain.sqsh edited 2>&1 || true
        enroot export --force --output edited.sqsh edited; enroot remove --force edited
    """
    assert re.search(r"find.*/in.*Permission denied", dana.run(inside("", f"set -e; {script}")))
    save = "--container-image=./edited.sqsh --container-mounts=$HOME:/other --container-save=saved.sqsh"
    dana.run(inside(save, "touch /again"))
    listed = set(dana.run("unsquashfs -l saved.sqsh | cut -d/ -f2 | uniq").split())
    assert listed & {"made", "again", "in", "other"} == {"made", "again"}


def test_packing_an_image_takes_little_memory_and_stops_on_an_error(dana, cluster):
    peak = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, 'enroot', sys.argv[1:]), 0)[2].ru_maxrss)"
    script = f"""
        set -e; cd /mnt/localdisk/enroot/cache/2010
        mkdir {DATA}/big; head -c 300M /dev/urandom | split -b 100K - {DATA}/big/x
        python3 -c "{peak}" enroot export big; test -s big.sqsh; rm big.sqsh {DATA}/big/x*
    """
    assert int(dana.run(inside("-w gpu-0", script))) < 200 * 1024
    cluster.on("gpu-0", f"echo secret | sudo install -m 600 /dev/stdin {DATA}/big/roots")
    printed = dana.run(inside("-w gpu-0", f"enroot export big 2>&1; ls; rm -rf {DATA}/big"))
    assert "mksquashfs failed" in printed
    assert "big.sqsh" not in printed


def test_the_jobs_and_the_images_settings_are_not_narrowed(dana):
    look = "echo $MASTER_PORT $OMP_NUM_THREADS $NVIDIA_DRIVER_CAPABILITIES $(cd /usr/lib; ls lib*.standin)"
    job = "MASTER_PORT=1234 OMP_NUM_THREADS=8 NVIDIA_DRIVER_CAPABILITIES=all LC_ALL=C"
    printed = dana.run(f"{job} {inside(f'-w gpu-0 -n2 {TORCH}', look)}")
    assert printed == "1234 8 all libGL.standin libcuda.standin\n" * 2
    assert (
        dana.run(inside("--container-image=nvcr.io#a/graphics:1", look))
        == "all libGL.standin libcuda.standin\n"
    )
    assert dana.run(inside("--container-image=ubuntu", look)) == "compute,utility,video libcuda.standin\n"


def test_asking_for_all_devices_starts_a_container_on_a_host_that_has_none(dana):
    # The bastion has neither GPUs nor InfiniBand.
    start = (
        "MELLANOX_VISIBLE_DEVICES=all NVIDIA_VISIBLE_DEVICES=all {} start torch.sqsh echo started 2>&1".format
    )
    assert "nvidia-container-cli" in dana.run(start("/usr/bin/enroot"), code=1)
    assert dana.run(start("enroot")) == "started\n"


@pytest.mark.long
def test_a_pyxis_that_is_not_our_build_is_replaced_under_a_running_container(dana, cluster):
    job = dana.run(f"sbatch --parsable -w gpu-0 -t5 -o /dev/null --wrap 'srun {TORCH} sleep 300'").strip()
    cluster.wait_until(lambda: f"{job}.0" in dana.run("squeue --me -s -h -o %i"), seconds=60)
    # It has the pinned version, and Slurm loads it, as with the build of an earlier release.
    script = """
        plugin=/usr/local/lib/slurm/spank_pyxis.so; cp $plugin /tmp/ours.so
        { cat $plugin; echo other; } >$plugin.new; mv $plugin.new $plugin
        export PYXIS_VERSION=0.24.0 INPUT=$(mktemp -d)
        source /opt/oci-slurm/current/scripts/engine/shell/lib.sh; feature::load slurm
        pyxis::install; cmp $plugin /tmp/ours.so
    """
    cluster.on("gpu-0", f"sudo bash -e <<'END'\n{script}\nEND")
    assert f"{job}.0" in dana.run("squeue --me -s -h -o %i")


def test_ubuntu_24_04_gets_profiles_and_loses_the_host_wide_relaxation_only_once_they_are_loaded(cluster):
    """Plain files play the kernel's two, and the real parser checks the profiles without loading them."""
    script = """
        cd $(mktemp -d); apt-get -qq download apparmor 2>/dev/null; dpkg -x apparmor*.deb .
        for folder in /proc/sys/kernel /sys/kernel /etc/sysctl.d; do mount -t tmpfs none $folder; done
        cp -r /etc/apparmor.d/enroot etc/apparmor.d; mount --bind etc/apparmor.d /etc/apparmor.d
        setting=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        loaded=/sys/kernel/security/apparmor/profiles
        mkdir -p ${loaded%/*} /etc/apparmor.d/disable; echo 0 >$setting
        echo kernel.${setting##*/} = 1 >/etc/sysctl.d/10-apparmor.conf
        echo kernel.${setting##*/} = 0 >/etc/sysctl.d/90-oci-slurm.conf
        printf 'ID=ubuntu\\nVERSION_ID=24.04\\n' >release; mount --bind release /etc/os-release
        source /opt/oci-slurm/current/scripts/engine/shell/lib.sh; feature::load containers
        pkg::install() { :; }
        apparmor_parser() {
            usr/sbin/apparmor_parser -QKq "${@:2}" &&
                usr/sbin/apparmor_parser -Nq "${@:2}" | sed 's/$/ (unconfined)/' >$loaded
        } 2>/dev/null
        state() { echo $(cat $setting; ls /etc/sysctl.d; cut -d' ' -f1 $loaded | sort); }
        ln -s ../enroot /etc/apparmor.d/disable
        (enroot::allow_user_namespaces) 2>&1 | cut -c1-29 || true; state
        rm /etc/apparmor.d/disable/enroot; enroot::allow_user_namespaces; state
    """
    assert cluster.on("gpu-1", f"sudo unshare --mount bash -e <<'END'\n{script}\nEND").splitlines() == [
        "error: AppArmor does not load",
        "0 10-apparmor.conf 90-oci-slurm.conf oci-slurm-apptainer",
        "1 10-apparmor.conf /usr/bin/enroot-nsenter oci-slurm-apptainer",
    ]
