"""The upstream releases that hosts install. A site mirror serves the same file names from one folder."""

from dataclasses import dataclass

from .systems import System


@dataclass(frozen=True)
class Release:
    version: str
    file: str
    """`{arch}` stands for the host's architecture as its packages spell it, here and in `url`."""
    url: str

    def source(self, mirror: str | None) -> str:
        return f"{mirror}/{self.file}" if mirror else self.url


_ENROOT = "4.1.2"
_DEB = "{package}_{version}-1_{{arch}}.deb"
# NVIDIA builds rpms for Enterprise Linux 8 alone. They serve 9 too.
_RPM = "{package}-{version}-1.el8.{{arch}}.rpm"


def _enroot(package: str, version: str, pattern: str) -> Release:
    file = pattern.format(package=package, version=version)
    return Release(version, file, f"https://github.com/NVIDIA/enroot/releases/download/v{version}/{file}")


def _source(project: str, version: str) -> Release:
    url = f"https://github.com/NVIDIA/{project}/archive/refs/tags/v{version}.tar.gz"
    return Release(version, f"{project}-{version}.tar.gz", url)


RELEASES = {
    "enroot": _enroot("enroot", _ENROOT, _DEB),
    "enroot+caps": _enroot("enroot+caps", _ENROOT, _DEB),
    "pyxis": _source("pyxis", "0.24.0"),
    # Before 2.17.7 it does not know the device API of NCCL 2.29, which newer validation images have.
    "nccl-tests": _source("nccl-tests", "2.17.9"),
}
APPTAINER = "apptainer=1.4.5"
"""As conda is asked for it."""
_MINIFORGE, _SPACK = "25.9.1-0", "1.2.2"


def _asset(project: str, tag: str, version: str, file: str) -> Release:
    return Release(version, file, f"https://github.com/{project}/releases/download/{tag}/{file}")


SOFTWARE = {
    "miniforge": _asset(
        "conda-forge/miniforge", _MINIFORGE, _MINIFORGE, f"Miniforge3-{_MINIFORGE}-Linux-x86_64.sh"
    ),
    "spack": _asset("spack/spack", f"v{_SPACK}", _SPACK, f"spack-{_SPACK}.tar.gz"),
}
# The versions that Debian 13 has, which the lab runs.
MONITORING = {
    name: _asset(f"prometheus/{name}", f"v{version}", version, f"{name}-{version}.linux-amd64.tar.gz")
    for name, version in {"prometheus": "2.53.3", "node_exporter": "1.9.0"}.items()
}


def releases_for(system: System) -> dict[str, Release]:
    """`RELEASES`, with packages in the form that this system installs."""
    if system.family == "debian":
        return RELEASES
    return RELEASES | {name: _enroot(name, _ENROOT, _RPM) for name in ("enroot", "enroot+caps")}
