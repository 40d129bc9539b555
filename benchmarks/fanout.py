"""The real engine, stages, fan-out, gate and SSH, on light hosts whose steps only wait."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oci_slurm.bootstrap.builders.containers import image_files
from oci_slurm.config import load_config
from oci_slurm.lab import network, sandbox
from oci_slurm.lab.place import WORKSTATION, Lab, run
from oci_slurm.lab.stack import SYSTEM
from oci_slurm.scripts import bundle
from oci_slurm.scripts.layout import AUTOMATION_USER, HOST_COMMAND

from . import engine, plugin
from .figures import Figure, at_least, at_most, exactly
from .span import Span, host_after_host
from .stacks import entries, new_lab

_LIGHT = Path(__file__).with_name("light")


class LightCluster:
    def __init__(self, lab: Lab, waits: Mapping[str, float | None], wait: float, **keys: Any) -> None:
        """`waits` has every node: how long each of its jobs waits, or None for a dead one."""
        self._lab, self._router = lab, sandbox.inside(lab, [], workstation=False)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.key)
        keys |= {
            "sshPrivateKey": lab.key.read_text(),
            "sshPublicKey": lab.key.with_suffix(".pub").read_text(),
        }
        config = entries(len(waits), **keys)
        config["oci-slurm:image"] |= {"os": SYSTEM}
        images = image_files(load_config(config)).values()
        run(*self._router, "bash", _LIGHT / "base.sh", lab.root, *images)
        network.connect(WORKSTATION, "203.0.113.10", self._router)
        self._start("bastion", plugin.BASTION, str(wait), *waits)
        for index, (name, own) in enumerate(waits.items()):
            if own is not None:
                self._start(name, plugin.node_address(index), str(own))
        self.bastion(shlex.join(bundle.receiver("timeline")), json.dumps({"bundle": _waiting_bundle()}))
        self._stack = engine.Stack(lab, config, sandbox.inside(lab, []), BENCH_HOSTS=1)

    def _start(self, name: str, address: str, *arguments: str) -> None:
        network.connect(name, address, self._router)
        own = ["nsenter", f"--net=/run/netns/{name}", "unshare", "--mount", "--uts"]
        command = [
            *self._router,
            *own,
            "bash",
            str(_LIGHT / "host.sh"),
            str(self._lab.root),
            name,
            *arguments,
        ]
        with (self._lab.root / "logs/light.log").open("a") as log:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)

    def bastion(self, command: str, stdin: str = "") -> str:
        options = ["-F/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-q"]
        login = ["ssh", *options, "-i", str(self._lab.key), f"{AUTOMATION_USER}@{plugin.BASTION}"]
        return run(*sandbox.inside(self._lab, [*login, command]), stdin=stdin)

    def up(self) -> tuple[Span, str]:
        """The hosts are up already, so each is reachable as soon as its launch ends."""
        printed = self._stack.pulumi(*engine.UP, engine.AT_ONCE).printed
        return Span.read(self.bastion, max(ended for _, ended in self._stack.launches())), printed


def _waiting_bundle() -> dict[str, str]:
    steps = {
        name: "".join(re.findall(r"# Inputs: .*\n", text)) + (_LIGHT / "step.sh").read_text()
        for name, text in bundle.files().items()
        if "/steps/" in name
    }
    return bundle.files() | steps | {"health/__init__.py": (_LIGHT / "health.py").read_text()}


@contextmanager
def _cluster(
    nodes: int, wait: float, odd: Mapping[str, float | None] = {}, **keys: Any
) -> Iterator[LightCluster]:
    with new_lab() as lab:
        yield LightCluster(lab, {**{f"gpu-{index}": wait for index in range(nodes)}, **odd}, wait, **keys)


def waiting() -> Iterator[Figure]:
    with _cluster(8, 3) as cluster:
        span, _ = cluster.up()
        yield Figure("8 hosts, with a wait of 3 s in each job", f"{span.seconds:.0f} s")
        plain = host_after_host(cluster.bastion, 8)
    yield Figure("The same, host after host", f"{plain:.0f} s")
    yield at_least("Speed-up", plain / span.seconds, 5, "x")


def scale() -> Iterator[Figure]:
    spans = {}
    for nodes in (2, 128):
        with _cluster(nodes, 10) as cluster:
            spans[nodes], printed = cluster.up()
            verdict = json.loads(cluster.bastion(f"sudo {HOST_COMMAND} status"))["verdict"]
        span = spans[nodes]
        yield Figure(f"{nodes} hosts, with a wait of 10 s in each job", f"{span.seconds:.0f} s")
        yield Figure("  our overhead", f"{span.overhead:.0f} s, {span.overhead / span.seconds:.0%}")
    yield from span.profile()
    yield exactly("  gate rounds", max(job["round"] for job in verdict["jobs"]), 3)
    yield Figure("  the image", ", ".join(set(re.findall(r"images: (copied to .*, in \d+ s)", printed))))
    yield at_most("128 hosts against 2", spans[128].seconds / spans[2].seconds, 1.4, "x")
    yield at_most("Our overhead on 128 hosts", round(100 * span.overhead / span.seconds, 1), 20, "%")


def stragglers() -> Iterator[Figure]:
    limits = {"bootTimeout": "10s", "validation": {"maxBadNodes": 2, "slowNodeWait": "10s"}}
    with _cluster(8, 0, {"gpu-3": 3600, "gpu-5": None}, **limits) as cluster:
        span, printed = cluster.up()
    yield Figure("8 hosts, one hung and one dead, with both limits at 10 s", f"{span.seconds:.0f} s")
    yield at_most("  the longest stage", round(max(s["ended"] - s["began"] for s in span.stages)), 20, " s")
    yield exactly("  the hung one is named", "gpu-3 too slow" in printed, True)
    yield exactly("  the dead one is named", bool(re.search(r"gpu-5 (unreachable|too slow)", printed)), True)
