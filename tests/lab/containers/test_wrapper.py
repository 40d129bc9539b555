"""Our wrapper around enroot and our hooks, on the stand-ins."""

import re
import signal
import threading
from pathlib import Path

import pytest

from oci_slurm.lab.containers.archives import tarball
from oci_slurm.lab.containers.registry import write_certificates, write_layer
from oci_slurm.lab.containers.serve import Registry

pytestmark = pytest.mark.lab
FILES = Path(__file__).parents[3] / "scripts/features/containers/files"


@pytest.fixture
def registry(ours):
    write_layer(ours.top, tarball({"made-from": b"registry\n", "etc/empty": b""}))
    write_certificates(ours.top, ["localhost"])
    ours.env["SSL_CERT_FILE"] = str(ours.top / "ca.crt")
    with Registry(ours.top, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"localhost:{server.server_address[1]}#library"
        server.shutdown()


def unfinished(node):
    return list(node.top.rglob("*unfinished*"))


def waiting(node):
    """How many commands wait for a turn."""
    turns = {f":{path.stat().st_ino} " for path in node.top.glob("mnt/localdisk/enroot/runtime/*/turn-*")}
    locks = Path("/proc/locks").read_text().splitlines()
    return sum("->" in lock and any(turn in lock for turn in turns) for lock in locks)


def test_jobs_that_are_first_to_use_a_name_share_one_unpack(ours):
    image = ours.image()
    ours.hold("unsquashfs")
    jobs = [ours.start(f"image={image} name=x:no_exec", "cat /made-from") for _ in range(5)]
    ours.wait_until(lambda: waiting(ours) == 4 and ours.held())
    assert ours.run("enroot list") == ""
    ours.release()
    assert [job.output() for job in jobs] == ["image\n"] * 5
    assert (ours.held(), unfinished(ours)) == (1, [])


def test_jobs_that_start_together_share_one_import_and_a_later_job_does_not(ours, registry):
    ours.hold("mksquashfs")
    imports = [
        ours.spawn(
            "enroot", "import", "--output", f"{job}.squashfs", f"docker://{registry}/a", PYXIS_VERSION="1"
        )
        for job in range(3)
    ]
    ours.wait_until(lambda: waiting(ours) == 2 and ours.held())
    ours.release()
    assert [task.output() for task in imports] == [""] * 3
    assert (ours.held(), ours.run("stat -c %h 0.squashfs")) == (1, "3\n")
    ours.run(
        f"touch -d yesterday 0.squashfs; PYXIS_VERSION=1 enroot import -o 3.squashfs docker://{registry}/a"
    )
    assert ours.held() == 2


def test_jobs_queue_to_set_a_container_up_and_not_to_run_in_it(ours):
    ours.keep_running(f"image={ours.image()} name=x:no_exec")
    ours.put("usr/local/bin/flock", '#!/bin/sh\n[ "$1" != -w ] || set -- -n "$3"; exec /usr/bin/flock "$@"\n')
    ours.put("etc/enroot/hooks.d/10-slow.sh", "#!/bin/sh\nsleep 0.2\n")
    jobs = [ours.start("name=x:no_exec") for _ in range(4)]
    assert [job.result() for job in jobs] == [(0, "")] * 4


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_waits_for_a_cancelled_unpack_does_its_own(ours, how):
    image = ours.image()
    ours.hold("unsquashfs")
    first = ours.start(f"image={image} name=x:no_exec")
    ours.wait_until(ours.held)
    second = ours.start(f"image={image} name=x:no_exec", "cat /made-from")
    ours.wait_until(lambda: waiting(ours))
    first.cancel(how)
    ours.wait_until(lambda: ours.held() == 2)
    ours.release()
    assert second.output() == "image\n"
    ours.wait_until(lambda: not unfinished(ours))


def test_tidy_removes_what_a_killed_import_left_and_spares_a_live_one(ours, registry):
    ours.hold("mksquashfs")
    killed, live = (ours.spawn("enroot", "import", f"docker://{registry}/{name}") for name in "ab")
    ours.wait_until(lambda: ours.held() == 2)
    killed.cancel()
    assert len(unfinished(ours)) == 4
    ours.run("enroot tidy", HOSTNAME="the-login-host")
    assert len(unfinished(ours)) == 2
    ours.release()
    live.output()
    assert (ours.run("ls -d *.sqsh"), unfinished(ours)) == ("library+b.sqsh\n", [])
    assert not list(ours.top.glob("mnt/localdisk/enroot/tmp/*"))


def test_by_hand_nothing_is_replaced_without_force_and_a_failure_keeps_the_old_one(ours, registry):
    ours.image("ab")
    ours.image("other")
    ours.run("enroot create --name='my own' ab.sqsh; enroot export 'my own'; echo broken >broken.sqsh")
    assert "File already exists" in ours.run("enroot create -n 'my own' other.sqsh", code=1)
    assert "File already exists" in ours.run("enroot export 'my own'", code=1)
    assert "File already exists" in ours.run(f"enroot import -o other.sqsh docker://{registry}/a", code=1)
    ours.run("touch library+a.sqsh")
    assert "File already exists" in ours.run(f"enroot import docker://{registry}/a", code=1)
    assert "Invalid argument" in ours.run("enroot create -f -n .. other.sqsh", code=1)
    assert "usage" in ours.run("enroot create --nonsense other.sqsh", code=2)

    ours.run("enroot create --force -n 'my own' broken.sqsh", code=1)
    ours.run("enroot export --force -o 'my own.sqsh' missing", code=1)
    assert (
        ours.run("enroot start 'my own' cat /made-from; unsquashfs -cat 'my own.sqsh' made-from")
        == "ab\nab\n"
    )
    ours.run("enroot create -f -n 'my own' other.sqsh; enroot export -f 'my own'")
    assert ours.run("unsquashfs -cat 'my own.sqsh' made-from") == "other\n"
    assert unfinished(ours) == []


def test_a_requeued_job_does_not_get_the_unnamed_container_of_its_crashed_run(ours):
    ours.run(f"enroot create -n pyxis_100.0 {ours.image('crashed')}")
    assert ours.srun(f"image={ours.image()}", "cat /made-from") == "image\n"


def test_an_export_reads_closed_mount_points_and_leaves_them_out(ours):
    ours.run(f"enroot create {ours.image()}; enroot start --mount ~:/in image true")
    ours.put(
        "usr/local/bin/find",
        '#!/bin/sh\n/usr/bin/find "$1" -perm 0000 -prune -empty >&2 && /usr/bin/find "$@"\n',
    )
    listed = ours.run("enroot export -o out.sqsh image; unsquashfs -l out.sqsh").split()
    assert "squashfs-root/made-from" in listed
    assert "squashfs-root/in" not in listed


def test_each_task_has_its_own_rank_and_the_jobs_pytorch_settings(ours):
    image = ours.image("torch", "PYTORCH_VERSION=2")
    look = "echo $PMI_RANK $RANK $MASTER_PORT $OMP_NUM_THREADS"
    tasks = ours.step(f"image={image} name=x:no_exec", "sh", "-c", look, tasks=2, MASTER_PORT="1234")
    assert [task.output() for task in tasks] == ["0 0 1234 1\n", "1 1 1234 1\n"]
    # Without pyxis each task runs the hooks itself, and has only what they pass on.
    task = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "5", "PMI_RANK": "5"}
    assert ours.run(f"enroot start pyxis_x sh -c '{look}'", **task, OMP_NUM_THREADS="8") == "5 5 61007 8\n"


@pytest.mark.parametrize(
    ("image", "job", "expected"),
    [
        ("", "", "compute,utility,video"),
        ("all", "", "all"),
        ("graphics,utility", "", "graphics,utility,compute,video"),
        ("compute", "all", "all"),
        ("all", "utility", "utility"),
    ],
)
def test_driver_capabilities_are_the_jobs_or_else_at_least_the_images(bare, image, job, expected):
    bare.put("hook", (FILES / "enroot-gpus.sh").read_text())
    script = f"echo NVIDIA_DRIVER_CAPABILITIES={image} >environ; ../hook; tail -n 1 environ"
    printed = bare.run(script, ENROOT_ENVIRON="environ", NVIDIA_DRIVER_CAPABILITIES=job)
    assert printed == f"NVIDIA_DRIVER_CAPABILITIES={expected}\n"


def offer(node, name, image, source):
    """Leaves what the step `preload` does for a container without `users`."""
    folder = node.data.parents[1]
    node.run(
        f"cd {folder}; mkdir -p offered/images sources; cp ~/{image} offered/images; "
        f"ln -sfn images/{image[2:]} offered/pyxis_{name}; echo {source} >sources/{image}; "
        f"echo '* {name}' >provided"
    )


@pytest.mark.parametrize("same", ["ubuntu:24.04", "me@docker.io#library/ubuntu:24.04", "./admins.sqsh"])
def test_the_admins_container_never_stands_in_for_another_image(ours, same):
    offer(ours, "x", ours.image("admins"), "registry-1.docker.io#library/ubuntu:24.04")
    for other in (ours.image("mine"), "ubuntu:22.04", "./typo.sqsh"):
        assert "x is your admin's" in ours.srun(f"image={other} name=x", code=1)
    assert ours.srun(f"image={same} name=x", "cat /made-from") == "admins\n"
    ours.run("enroot export -o saved.sqsh pyxis_x; enroot create -n pyxis_y saved.sqsh")
    assert ours.srun("image=./saved.sqsh name=y", "cat /made-from") == "admins\n"


def test_a_name_that_the_admin_takes_later_runs_neither_image_by_surprise_and_loses_nothing(ours):
    mine = f"image={ours.image('mine')} name=x"
    ours.srun(mine, "echo kept >/work")
    offer(ours, "x", ours.image("admins"), "nvcr.io#a:1")
    assert ours.srun(mine, "cat /made-from") == "mine\n"
    assert "mv -T" in ours.srun("image=nvcr.io#a:1 name=x", code=1)
    advice = re.search(r"admin provides.* (mv -T \S+ \S+)", ours.srun("name=x", code=1))
    ours.run(advice[1])
    assert ours.srun("name=my-x", "cat /work") == "kept\n"
    assert ours.srun("name=x", "cat /made-from") == "admins\n"


def test_a_name_never_stands_in_for_another_image(ours, registry):
    refused = "x was made from another image"
    assert ours.srun(f"image={ours.image('old')} name=x", "cat /made-from") == "old\n"
    assert refused in ours.srun(f"image={ours.image('new')} name=x", code=1)
    ours.run("cp old.sqsh copy.sqsh; enroot export -o saved.sqsh pyxis_x; echo more >old/file; rm old.sqsh")
    for same in ("image=./copy.sqsh", "image=./saved.sqsh", "image=./gone.sqsh", ""):
        assert ours.srun(f"{same} name=x", "cat /made-from") == "old\n"
    assert refused in ours.srun(f"image={ours.image('old')} name=x", code=1)

    ours.run("enroot remove -f pyxis_x")
    ours.srun(f"image={registry}/a name=x")
    ours.srun(f"image=docker://{registry.replace('#', '/')}/a:latest name=x")
    assert refused in ours.srun(f"image={registry}/a:2 name=x", code=1)
