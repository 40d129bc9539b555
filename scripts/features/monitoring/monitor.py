"""`oci-slurm-host monitor`: keeps the ledger, and has the exporters and Prometheus follow the cluster."""

from __future__ import annotations

import contextlib
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ... import slurm
from ...contract import stages
from ...contract.monitoring import Billed
from ...engine import kept, stored
from ...engine.common import StageFailed, boot_id, is_current_release, say, write_file
from ...engine.records import Records
from ...layout import LOCAL_STATE
from ...notify import settings as notify
from . import cluster_metrics, concerns, install, ledger, look, summaries
from .exposition import render
from .places import SETTINGS, TEXT_FILES
from .prometheus import NoMetrics, Prometheus

_PAUSE_SECONDS = 1
_INSTALL_AGAIN_SECONDS = 600
_ROUNDS_BETWEEN_SUMMARIES = 4
_SSH_PORT = 22
_HAS_COUNTED = Path(LOCAL_STATE, "has-counted-hours")


@contextlib.contextmanager
def _tolerated() -> Iterator[None]:
    """One part's failure must not stop the others."""
    try:
        yield
    except (NoMetrics, OSError, StageFailed, slurm.SlurmError) as error:
        say(f"warning: {error}")


def _answering(instances: list[ledger.Open]) -> list[bool]:
    def answers(each: ledger.Open) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((each.address, _SSH_PORT), timeout=1):
            return True
        return False

    with ThreadPoolExecutor(256) as pool:
        return list(pool.map(answers, instances))


def _count_hours(seen: look.Look) -> None:
    nodes = seen.records.nodes.values()
    # A terminated instance's address can go to a new one.
    taken = {"", *(node.address for node in (*nodes, *seen.records.login_nodes.values()))}

    def answering(instances: list[ledger.Open]) -> list[bool]:
        return [is_up and each.address not in taken for each, is_up in zip(instances, _answering(instances))]

    with ledger.editing(seen.now) as book:
        if not _HAS_COUNTED.exists():
            book.end_the_silent(_answering)
        book.add(Billed(n.instance, n.name, n.group, n.address, seen.gpus_of(n), n.launched) for n in nodes)
        book.note({node.instance: seen.why_unavailable(node.name) for node in nodes}, answering, boot_id())
    _HAS_COUNTED.touch()


class Monitor:
    def __init__(self) -> None:
        self._prometheus = Prometheus()
        self._inputs: object = None
        self._tried: dict[str, tuple[object, float]] = {}
        self._rounds, self._interval, self._last_round = 0, 10, 0.0

    def run(self) -> None:
        """Returns once newer scripts have been installed, so that systemd starts those."""
        while is_current_release():
            is_due = time.monotonic() - self._last_round >= self._interval
            with _tolerated():
                self._follow_hosts(is_due)
            if is_due:
                self._last_round = time.monotonic()
                with _tolerated():
                    self._round()
            time.sleep(max(0, min(_PAUSE_SECONDS, self._last_round + self._interval - time.monotonic())))

    def _follow_hosts(self, is_due: bool) -> None:
        files = [stored.FOLDER / "records.json", stored.FOLDER / "payloads/monitoring.json", notify.FILE]
        files += [install.file_of("bastion"), install.file_of("hosts")]
        before, self._inputs = self._inputs, [file.exists() and file.stat().st_mtime_ns for file in files]
        if before == self._inputs and not is_due:
            return
        settings, records = kept.payload_of(stages.MONITORING), Records.load()
        installs, self._interval = install.Installs.load("hosts"), settings.interval
        if install.is_bastion_due(settings):
            self._start("install-prometheus", (settings, notify.load()))
        if due := install.hosts_due(settings, records, installs):
            self._start("install-exporters", (settings, [host.identity for host, _ in due]))
        file, targets = SETTINGS / "targets.json", install.targets(records, installs)
        if SETTINGS.exists() and not (file.exists() and file.read_text() == targets):
            write_file(file, targets)

    def _start(self, command: str, work: object) -> None:
        """As a unit of its own, which may take minutes. The same work is tried again only after a while."""
        unit, (tried, at) = f"oci-slurm@{command}", self._tried.get(command, (None, 0))
        if work == tried and time.monotonic() - at < _INSTALL_AGAIN_SECONDS:
            return
        state = subprocess.run(["systemctl", "is-active", unit], capture_output=True, text=True, check=False)
        if state.stdout.strip() != "activating":
            self._tried[command] = work, time.monotonic()
            subprocess.run(["systemctl", "start", "--no-block", unit], check=False)

    def _round(self) -> None:
        seen, self._rounds = look.take(), self._rounds + 1
        with _tolerated():
            _count_hours(seen)
        if seen.settings.enabled:
            seen.read_gpus(self._prometheus)
            with _tolerated():
                write_file(
                    TEXT_FILES / "cluster.prom",
                    render(cluster_metrics.samples(seen)),
                )
                # The monitor starts before the exporter's account is made.
                with contextlib.suppress(LookupError):
                    shutil.chown(TEXT_FILES, group="oci-slurm-metrics")
                    TEXT_FILES.chmod(0o750)
        concerns.update(seen, self._prometheus)
        if seen.settings.enabled and not seen.no_metrics and summaries.are_kept():
            if use := [percent for own in seen.use_by_job().values() for percent in own]:
                summaries.add_use(seen.now, len(use) * self._interval, sum(use) / 100 * self._interval)
            if self._rounds % _ROUNDS_BETWEEN_SUMMARIES == 0:
                summaries.store_ended_runs(self._prometheus, seen.now)
