#!/opt/oci-slurm/python3
"""`oci-slurm-host`: runs this copy of the package, wherever it is installed."""

import importlib
import os
import sys
from pathlib import Path


def point(link: Path, target: Path) -> None:
    if link.is_symlink() and link.readlink() == target:
        return
    fresh = link.with_name(f".{link.name}.{os.getpid()}")
    fresh.symlink_to(target)
    fresh.replace(link)


if __name__ == "__main__":
    package = Path(__file__).resolve().parent
    if sys.argv[1:2] == ["--activate"]:
        del sys.argv[1]
        # A running stage keeps the copy that it started from.
        current = package.parent.with_name("current")
        # The first line's Python: the system's own may be too old.
        python = current.with_name("python3")
        if python != Path(sys.executable):
            point(python, Path(sys.executable))
        point(current, package.parent)
        point(Path("/usr/local/sbin/oci-slurm-host"), current / "scripts/launch.py")
    sys.path[0] = str(package.parent)
    sys.exit(importlib.import_module("scripts.commands.__main__").main(sys.argv[1:]))
