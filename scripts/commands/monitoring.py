"""The subcommands of `oci-slurm-host` that belong to monitoring."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Callable

from ..contract.encoding import decode, dumps
from ..contract.monitoring import Instances
from ..features.lifecycle import leaving
from ..features.monitoring import concerns, costs, install, job_requests, look, snapshot
from ..features.monitoring.monitor import Monitor
from ..features.monitoring.prometheus import Prometheus
from . import status


def _dashboard(_: argparse.Namespace) -> None:
    seen = look.take()
    found = concerns.current(seen.now).present
    print(dumps(snapshot.build(seen, Prometheus(), status.status(), found)))


def _note_instances(_: argparse.Namespace) -> None:
    instances = decode(Instances, json.load(sys.stdin)).instances
    try:
        costs.note(instances)
    finally:
        leaving.close_terminated({each.instance for each in instances if each.ended})


def add_commands(command: Callable[[str, str, object], argparse.ArgumentParser]) -> None:
    command("monitor", "run the monitor", lambda _: Monitor().run())
    command(
        "install-prometheus", "install Prometheus here, or stop it", lambda _: install.install_on_bastion()
    )
    command(
        "install-exporters",
        "install the hosts' exporters, or stop them",
        lambda _: install.install_on_hosts(),
    )
    command("answer-job-report", "answer the request on standard input", lambda _: job_requests.answer())
    command("dashboard", "print the dashboard's data as JSON", _dashboard)
    command(
        "plots",
        "print the plots of a node, of a job, or of all nodes as JSON",
        lambda o: print(dumps(snapshot.plots_of(look.take(), Prometheus(), o.name))),
    ).add_argument("name", nargs="?", default="")
    command("note-instances", "take note of the launches and terminations on standard input", _note_instances)
    used = command(
        "usage", "print hours and cost as JSON", lambda o: print(dumps(costs.report(o.since, o.until)))
    )
    used.add_argument("since")
    used.add_argument("until")
