"""Builds what every lab starts from: the hosts' root file system, and the packages and images they fetch."""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config.releases import MONITORING, RELEASES
from . import machine
from .containers.archives import write_deb
from .containers.registry import REGISTRY_HOSTS, build_registry
from .containers.releases import HOST_PACKAGES, build_container_tools, build_releases
from .place import SERVICES, SOURCE, Lab, LabError, locked, run

_IMAGE = SOURCE / "image"
# What Oracle's images have. Slurm is not among it.
_PREINSTALLED = (
    "ca-certificates curl dbus hostname iproute2 iptables iptables-persistent less libpam-systemd mount "
    "openssh-server procps python3 sudo systemd systemd-sysv "
    # Its GPU driver is built on the host.
    "bzip2 file g++ gcc gfortran git make nano patch rsync unzip vim-tiny wget xz-utils "
    # From the roles `packages` and `mellanox_ofed` of oracle-quickstart/oci-hpc-images.
    "environment-modules jq libfuse2t64 libltdl-dev libnuma-dev pkg-config tmux zlib1g-dev"
).split()
_MONITORING_PACKAGES = {"prometheus": "prometheus", "node_exporter": "prometheus-node-exporter"}
# What the steps may install. Lab hosts have no route out, so nothing else can be had.
_ON_OFFER = (
    *"acl libpmix-dev logrotate mariadb-server munge nftables pdsh tmux xfsprogs".split(),
    *"slurm-client slurmctld slurmd slurmdbd".split(),
    *"docker-cli docker.io imagemagick lmod xauth".split(),
    *HOST_PACKAGES,
    # Served as their makers' releases are.
    *_MONITORING_PACKAGES.values(),
    # To build Slurm.
    *"libdbus-1-dev libhwloc-dev libjson-c-dev libmariadb-dev libmunge-dev libnuma-dev libpam0g-dev".split(),
    *"libreadline-dev perl pkg-config".split(),
    # With these, a test turns a host into something like Oracle Linux.
    *"createrepo-c dnf dnf-plugins-core firewalld rpm".split(),
)
# Stand-ins that the image has at the first version while the second is on offer. Only the last one may move.
_OUTDATED = {
    "linux-image-oracle": ("6.8.1", "6.8.2"),
    "nvidia-driver-570": ("570.1", "570.2"),
    "nvidia-fabricmanager-570": ("570.1", "570.2"),
    **dict.fromkeys(("doca-all", "openmpi", "rdma-core", "ucx"), ("2510.1", "2510.2")),
    "nvlink5-570": ("570.1", "570.2"),
    "lustre-client-modules": ("2.15.1", "2.15.2"),
    "lab-security-update": ("1", "2"),
}


def ensure_image(lab: Lab, real_tools: bool = False) -> Path:
    """The cached image for this version of the lab, built first if need be."""
    lab.cache.mkdir(parents=True, exist_ok=True)
    with locked(lab.cache / "lock"):
        debian = lab.cache / f"debian-{_digest([_IMAGE / 'download.sh'], _PREINSTALLED, _ON_OFFER)}"
        if not debian.exists():
            with _building(debian, "Debian 13 and its packages (once; a few minutes)") as draft:
                _bootstrap(draft)
        sources = [*_IMAGE.rglob("*"), *(SOURCE / "containers").rglob("*"), Path(__file__)]
        image = lab.cache / f"image-{_digest(sources, debian.name, RELEASES, MONITORING, real_tools)}"
        if not image.exists():
            with _building(image, "the hosts' image, mirror and registry") as draft:
                _assemble(draft, debian, real_tools)
    return image


def has_real_tools(image: Path) -> bool:
    """Whether its mirror serves the real enroot and pyxis."""
    return (image / "real-tools").exists()


def _digest(files: list[Path], *values: object) -> str:
    digest = hashlib.sha256(repr(values).encode())
    for path in sorted(files):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


@contextmanager
def _building(target: Path, what: str) -> Iterator[Path]:
    print(f"lab: building {what}", file=sys.stderr)
    began, draft = time.monotonic(), target.with_name("draft")
    run("rm", "-rf", "--one-file-system", draft)
    draft.mkdir()
    yield draft
    draft.rename(target)
    print(f"lab: built in {time.monotonic() - began:.0f} s", file=sys.stderr)


def _bootstrap(out: Path) -> None:
    mirror = machine.debian_mirror()
    hook = out / "download.sh"
    shutil.copyfile(_IMAGE / "download.sh", hook)
    hook.chmod(0o755)
    command = [
        # In a mount namespace, so that an interrupted build leaves no mount behind.
        *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={','.join(_PREINSTALLED)}"),
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
        *([f"--keyring={machine.KEYRING}"] if machine.KEYRING.exists() else []),
        f"--customize-hook={hook}",
        *("trixie", str(out / "root"), *([mirror] if mirror else [])),
    ]
    env = os.environ | {"PACKAGES": " ".join(_ON_OFFER), "POOL": str(out / "pool")}
    lines: list[str] = []
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as build:
        for line in build.stdout or ():
            lines.append(line)
            if line.startswith("I: "):
                print(f"lab:   {line[3:].strip()[:100]}", file=sys.stderr)
    if build.returncode:
        raise LabError(
            "mmdebstrap failed. OCI_SLURM_LAB_DEBIAN_MIRROR sets its mirror.\n" + "".join(lines[-20:])
        )


def _assemble(out: Path, debian: Path, real_tools: bool) -> None:
    pool, root = out / "www/debian", out / "root"
    pool.parent.mkdir()
    run("cp", "--archive", "--link", debian / "pool", pool)
    run("cp", "--archive", "--reflink=auto", debian / "root", root)

    build_releases(out / "www/releases", real_tools)
    _repack_monitoring(pool, out / "www/releases")
    if real_tools:
        (out / "real-tools").touch()
    build_registry(
        out / "registry", machine.debian_mirror(), machine.KEYRING if machine.KEYRING.exists() else None
    )
    build_container_tools(pool)
    for package in (_IMAGE / "packages").iterdir():
        if package.name not in _OUTDATED:
            # Above Debian's own versions, since other packages refuse to stand beside old ones.
            _package(pool, package.name, "9:1")
    (root / "tmp/preinstall").mkdir()
    # Oracle's images boot from iSCSI.
    _package(root / "tmp/preinstall", "open-iscsi", "9:1")
    for name, (installed, offered) in _OUTDATED.items():
        _package(root / "tmp/preinstall", name, installed)
        _package(pool, name, offered)
    index = subprocess.run(["apt-ftparchive", "packages", "."], cwd=pool, capture_output=True, check=True)
    (pool / "Packages").write_bytes(index.stdout)

    files = _tree(_IMAGE / "root")
    files |= {f"usr/local/bin/{name}": text for name, text in _tree(_IMAGE / "hardware/bin").items()}
    files["usr/local/sbin/lab-hardware"] = (_IMAGE / "hardware/boot.py").read_bytes()
    files["usr/local/share/ca-certificates/lab.crt"] = (out / "registry/ca.crt").read_bytes()
    files["etc/apt/sources.list"] = f"deb [trusted=yes] http://{SERVICES}/debian ./\n".encode()
    files["etc/hosts"] = f"127.0.0.1 localhost\n{SERVICES} {' '.join(REGISTRY_HOSTS)}\n".encode()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        (root / name).chmod(0o755 if content.startswith(b"#!") else 0o644)
    run(
        "env",
        "-i",
        "PATH=/usr/sbin:/usr/bin",
        "chroot",
        root,
        "bash",
        "-s",
        stdin=(_IMAGE / "finish.sh").read_text(),
    )


def _repack_monitoring(pool: Path, releases: Path) -> None:
    """Debian's builds of the real programs."""
    for name, package in _MONITORING_PACKAGES.items():
        file = MONITORING[name].file
        with tempfile.TemporaryDirectory(dir=releases) as folder:
            run("dpkg-deb", "--extract", next(pool.glob(f"{package}_*.deb")), folder)
            with tarfile.open(releases / file, "w:gz", compresslevel=1) as archive:
                archive.add(f"{folder}/usr/bin/{package}", f"{file.removesuffix('.tar.gz')}/{name}")


def _package(folder: Path, name: str, version: str) -> None:
    files = _tree(_IMAGE / "packages" / name) | {f"usr/share/lab/{name}.version": f"{version}\n".encode()}
    depends = ["nfs-common" if name == "nfs-kernel-server" else "python3"]
    write_deb(folder / f"{name}.deb", name, version, depends, files)


def _tree(folder: Path) -> dict[str, bytes]:
    """A program keeps its .py or .sh here, for the linters, and loses it on the host."""
    return {
        str(path.relative_to(folder)).removesuffix(".py").removesuffix(".sh"): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
