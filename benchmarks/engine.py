"""The program on the real Pulumi engine, with a file backend and providers that make nothing."""

import json
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from oci_slurm.bootstrap.sizing import PARALLEL
from oci_slurm.config import load_config
from oci_slurm.lab import stack, tenancy
from oci_slurm.lab.place import Lab, run
from oci_slurm.lab.providers import install
from oci_slurm.pulumi_cli import find_pulumi

from . import plugin
from .figures import Figure, at_most, exactly
from .stacks import ROOT, entries

_RUNS = 3
UP = ("up", "--yes", "--skip-preview")
AT_ONCE = f"--parallel={PARALLEL}"


@dataclass(frozen=True)
class Timing:
    seconds: float
    program_cpu: float
    program_megabytes: float
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, with {self.program_cpu:.1f} s of CPU in the program"


class Stack:
    def __init__(self, lab: Lab, config: dict[str, Any], enter: Sequence[str] = (), **env: object) -> None:
        """`enter` starts each command line. `env` is for plugin.py and program.py."""
        self.lab, self._enter = lab, enter
        self._env = stack.environment(lab) | {name: str(value) for name, value in env.items()}
        project = stack.project(lab)
        for folder in (lab.faults, lab.root / "state", project):
            folder.mkdir(exist_ok=True)
        install.install(lab.root / "home", None)
        for path in lab.root.glob("home/plugins/*/pulumi-resource-*"):
            words = [f"PYTHONPATH={ROOT}", sys.executable, "-m", plugin.__name__, path.name.split("-")[-1]]
            path.write_text(f'#!/bin/sh\nexec env {shlex.join(words)} "$@"\n')
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        (project / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "oci-slurm", "runtime": runtime}))
        (project / "__main__.py").symlink_to(Path(__file__).with_name("program.py"))
        self._call("stack", "init", "bench")
        tenancy.furnish(lab, load_config(config))
        file = project / "Pulumi.bench.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"config": config}))

    def _call(self, *arguments: str) -> str:
        return run(*self._enter, find_pulumi(), "--cwd", stack.project(self.lab), *arguments, env=self._env)

    def pulumi(self, *arguments: str) -> Timing:
        began = time.monotonic()
        printed = self._call(*arguments)
        seconds, usage = time.monotonic() - began, json.loads((self.lab.root / "usage.json").read_text())
        return Timing(seconds, usage["cpu"], usage["megabytes"], printed)

    def launches(self) -> list[tuple[float, float]]:
        lines = (self.lab.root / plugin.LAUNCHES).read_text().splitlines()
        return sorted((float(began), float(ended)) for began, ended in map(str.split, lines))


@contextmanager
def _stack(nodes: int, **env: object) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as folder:
        yield Stack(Lab(Path(folder), Path(folder, "cache")), entries(nodes), **env)  # type: ignore[arg-type]


def preview() -> Iterator[Figure]:
    with _stack(512) as large, _stack(51) as small:
        # In turns, so that other work on the machine falls on both alike.
        runs = [[each.pulumi("preview") for each in (large, small)] for _ in range(_RUNS)]
    ours, few = (sorted(own, key=lambda run: run.seconds)[_RUNS // 2] for own in zip(*runs, strict=True))
    yield Figure("512 nodes", str(ours))
    yield Figure("51 nodes", str(few))
    yield at_most("512 nodes against 51", ours.seconds / few.seconds, 10, "x")
    yield at_most("The program's peak memory", round(ours.program_megabytes), 500, " MB")


def _at_once(launches: list[tuple[float, float]]) -> int:
    return max(sum(began <= moment < ended for began, ended in launches) for moment, _ in launches)


def launch() -> Iterator[Figure]:
    yield from _waves()
    yield from _checkpoints()


def _waves() -> Iterator[Figure]:
    for arguments in ([], [AT_ONCE]):
        with _stack(64, BENCH_LAUNCH_SECONDS=10) as own:
            warned = "they boot in waves" in own.pulumi(*UP, *arguments).printed
            launches = own.launches()
        how = f"64 launches of 10 s, with {''.join(arguments) or 'the default --parallel'}"
        yield Figure(how, f"{launches[-1][1] - launches[0][0]:.0f} s, {_at_once(launches)} at once")
        yield exactly("  warned of waves", warned, _at_once(launches) < 64)


def _checkpoints() -> Iterator[Figure]:
    # The second is no way to deploy, as a crash loses the state. It shows what the checkpoints cost.
    unsaved = {"PULUMI_EXPERIMENTAL": "true", "PULUMI_SKIP_CHECKPOINTS": "true"}
    for how, env in (("", {}), (", and no checkpoints", unsaved)):
        with _stack(512, BENCH_LAUNCH_SECONDS=60, **env) as own:
            timing, launches, ended = own.pulumi(*UP, AT_ONCE), own.launches(), time.time()
        yield Figure(f"`up` with 512 launches of 60 s{how}", str(timing))
        yield exactly("  launched at once", _at_once(launches), 512)
        yield Figure(
            "  from the first launch's start to the last's", f"{launches[-1][0] - launches[0][0]:.0f} s"
        )
        yield Figure("  from the last launch's end to that of `up`", f"{ended - launches[-1][1]:.0f} s")
