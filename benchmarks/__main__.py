"""`python -m benchmarks [NAME...]`: exits 1 if a target is missed."""

import argparse
import os
import sys
import time

from oci_slurm.lab.place import LabError

from . import (
    autopilot,
    controller,
    counts,
    deploy,
    engine,
    fanout,
    healing,
    health,
    judge,
    models,
    monitoring,
    plan,
)

BENCHMARKS = {
    "counts": counts.run,
    "models": models.run,
    "judge": judge.run,
    "health": health.before_job,
    "diagnose": health.diagnose,
    "healing": healing.run,
    "autopilot": autopilot.run,
    "monitoring": monitoring.run,
    "plan": plan.run,
    "preview": engine.preview,
    "launch": engine.launch,
    "lab": deploy.two_nodes,
    "deploy": deploy.eight_nodes,
    "controller": controller.run,
    "waiting": fanout.waiting,
    "scale": fanout.scale,
    "stragglers": fanout.stragglers,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="By default, all of them.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from: {', '.join(BENCHMARKS)}")
    missed = []
    for name in names:
        print(f"\n== {name} ({os.cpu_count()} cores, load {os.getloadavg()[0]:.2f})", flush=True)
        began = time.monotonic()
        try:
            for figure in BENCHMARKS[name]():
                print(figure, flush=True)
                missed += [f"{name}: {figure.what}"] * (figure.met is False)
        except LabError as error:
            print(f"error: {error}", flush=True)
            missed.append(f"{name}: it could not run")
        print(f"-- {time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.2f}", flush=True)
    print("\n".join(["", "Missed:", *missed]) if missed else "\nNo target was missed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
