"""A folder that plays a node: the packaged stand-ins, run by an ordinary user, with no Slurm and no host."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from oci_slurm.lab import machine
from oci_slurm.lab.containers import build_releases

FILES = Path(__file__).parents[3] / "scripts/features/containers/files"
NOBODY = 65534
# What the steps install, and where.
OURS = {
    "enroot-wrapper.sh": "usr/local/bin/enroot",
    "enroot-job-first.sh": "etc/enroot/hooks.d/40-job-first.sh",
    "enroot-ranks.sh": "etc/enroot/hooks.d/60-ranks.sh",
}


class Task(subprocess.Popen):
    def result(self):
        printed = self.communicate(timeout=60)[0]
        return self.returncode, printed

    def output(self, code=0):
        returned, printed = self.result()
        assert returned == code, printed
        return printed

    def cancel(self, how=signal.SIGKILL):
        os.killpg(self.pid, how)
        self.result()


class Node:
    def __init__(self, top, packages):
        self.top, self._jobs, self._started = top, itertools.count(100), []
        self.data = top / f"mnt/localdisk/enroot/data/{NOBODY}"
        for package in packages:
            subprocess.run(["dpkg-deb", "-x", package, top], check=True)
        for name in ("usr/bin/enroot", "usr/bin/enroot-nsenter"):
            self.put(name, (top / name).read_text())
        for hook in (top / "usr/share/enroot/hooks.d").iterdir():
            self.put(f"etc/enroot/hooks.d/{hook.name}", hook.read_text())
        self.put("etc/enroot/enroot.conf", (FILES / "enroot.conf").read_text())
        # The images are empty, and borrow this machine's programs.
        self.put(
            "etc/enroot/mounts.d/30-programs.fstab",
            "/usr /usr\n/bin /bin\n/lib /lib\n/lib64 /lib64 rbind,x-create=dir,nofail\n",
        )
        for name in ("home", "mnt/localdisk/enroot/tmp", f"mnt/localdisk/pyxis/{NOBODY}"):
            (top / name).mkdir(parents=True)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", top], check=True)
        self.path = f"{top}/usr/local/bin:{top}/usr/bin:/usr/bin:/bin"
        self.env = {"PATH": self.path, "HOME": f"{top}/home"}

    def put(self, name, text):
        for path in ("/usr/bin/enroot", "/usr/lib/enroot", "/etc/enroot", "/mnt/localdisk"):
            text = text.replace(path, f"{self.top}{path}")
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)
        (self.top / name).chmod(0o755)

    def image(self, name="image", *variables):
        self.run(
            f"mkdir -p {name}/etc && echo {name} >{name}/made-from && printf '%s\\n' {' '.join(variables)} "
            f">{name}/etc/environment && mksquashfs {name} {name}.sqsh -mem 32M"
        )
        return f"./{name}.sqsh"

    def hold(self, program):
        """Has the program do its work and then wait for `release`, so that its caller is caught half-way."""
        script = f'/usr/bin/{program} "$@"; echo >>~/held; until [ -e ~/released ]; do sleep 0.05; done'
        self.put(f"usr/local/bin/{program}", f"#!/bin/sh\n{script}\n")

    def held(self):
        path = self.top / "home/held"
        return len(path.read_text()) if path.exists() else 0

    def release(self):
        (self.top / "home/released").touch()

    def spawn(self, *command, **env):
        task = Task(
            list(map(str, command)),
            cwd=self.top / "home",
            env=self.env | env,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._started.append(task)
        return task

    def run(self, script, code=0, **env):
        return self.spawn("bash", "-ec", script, **env).output(code)

    def step(self, options, *command, tasks=1, **env):
        """Starts a new job's tasks as the plugin does. `options` are pyxis's, without `--container-`."""
        job = str(next(self._jobs))
        facts = f"job={job} step=0 stepd={job} tasks={tasks} path={self.path} container_scope=global"
        facts += f" runtime_path={self.top}/mnt/localdisk/pyxis execute_entrypoint=0"
        facts += f" batch={int(command[0].endswith('slurm_script'))}"
        program = ["/usr/bin/python3", "-IS", self.top / "usr/lib/enroot/standin.pyz", "pyxis", "task"]
        words = [
            *program,
            *facts.split(),
            *(f"container-{option}" for option in options.split()),
            "--",
            *command,
        ]
        env |= {"SLURM_JOB_ID": job, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": str(tasks)}
        if image := dict(each.partition("=")[::2] for each in options.split()).get("image"):
            env["OCI_SLURM_IMAGE"] = image
        ranks = ("SLURM_PROCID", "SLURM_LOCALID", "PMI_RANK")
        return [self.spawn(*words, **env, **dict.fromkeys(ranks, str(rank))) for rank in range(tasks)]

    def start(self, options, script="true", **env):
        return self.step(options, "sh", "-c", script, **env)[0]

    def srun(self, options, script="true", code=0, **env):
        return self.start(options, script, **env).output(code)

    def keep_running(self, options):
        task = self.start(options, "echo first >/tmp/note; echo ready; read line")
        assert task.stdout.readline() == "ready\n"

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.02)

    def stop(self):
        for task in self._started:
            if task.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    task.cancel()


@pytest.fixture(scope="session")
def squashfs_tools():
    if obstacle := machine.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(obstacle)
    machine.install_tools({"dpkg": "dpkg", "mksquashfs": "squashfs-tools", "cc": "gcc"})


@pytest.fixture(scope="session")
def releases(squashfs_tools, tmp_path_factory):
    out = tmp_path_factory.mktemp("releases")
    build_releases(out)
    return out


@pytest.fixture
def bare(releases):
    """With enroot and pyxis as upstream ships them, and their Slurm hooks turned on."""
    node = Node(
        Path(tempfile.mkdtemp(prefix="oci-slurm-test-", dir="/var/tmp")), releases.glob("enroot*.deb")
    )
    yield node
    node.stop()
    shutil.rmtree(node.top)


@pytest.fixture
def ours(bare):
    """With our wrapper and hooks too."""
    for source, name in OURS.items():
        bare.put(name, (FILES / source).read_text())
    return bare
