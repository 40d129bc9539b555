"""The `oci-slurm-host` command. Run as root."""

from __future__ import annotations

import importlib
import os
import sys

# A deploy runs these dozens of times on every node, so they load nothing that only the bastion needs.
_ON_NODES = {
    "health": "..health",
    "collect": "..features.monitoring.collector",
    "gpu-cores": "..features.slurm.gres",
    "job": "..engine.runner",
    "packages": "..engine.packages",
    "pass-on": "..engine.transfer",
    "users-of": "..features.storage.users",
    "watch": "..features.healing.watcher",
    "planes": "..features.access.locality",
}


def main(argv: list[str]) -> int:
    os.umask(0o022)
    if argv and argv[0] in _ON_NODES:
        return int(importlib.import_module(_ON_NODES[argv[0]], __package__).main(argv[1:]))
    return int(importlib.import_module(".parser", __package__).main(argv))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
