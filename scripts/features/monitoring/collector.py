"""`oci-slurm-host collect SECONDS`: reads a node's GPUs, RDMA ports and checks for the node exporter."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple

from ...engine.common import is_current_release, say, write_file
from ...health import faults, gpu, node
from ...health.findings import gpu_at
from ...health.host import Host, ProbeError, path_on_host
from . import gpus
from .exposition import Sample, render
from .places import GPU_JOBS, TEXT_FILES

_PROBE_SECONDS = 20
# An nvidia-smi that hangs may be beyond killing, so they must not pile up.
_REST_SECONDS = 600
_STEP_SOCKETS = "/var/lib/slurm/slurmd"
_TRAFFIC = {"port_xmit_data": "transmitted", "port_rcv_data": "received"}
_BYTES_IN_A_WORD = 4
_EVENTS = (
    *"counters/link_downed counters/symbol_error hw_counters/packet_seq_err".split(),
    *"hw_counters/local_ack_timeout_err hw_counters/out_of_sequence hw_counters/roce_adp_retrans".split(),
    *"hw_counters/np_ecn_marked_roce_packets hw_counters/rp_cnp_handled".split(),
)


class Slot(NamedTuple):
    minor: str
    """Slurm numbers GPUs by this, which need not be nvidia-smi's index."""
    address: str


def rdma_samples(devices: list[str]) -> Iterator[Sample]:
    for device in devices:
        port = path_on_host(f"/sys/class/infiniband/{device}/ports/1")
        for counter, way in _TRAFFIC.items():
            with contextlib.suppress(OSError, ValueError):
                count = int((port / "counters" / counter).read_text()) * _BYTES_IN_A_WORD
                yield Sample(f"oci_slurm_rdma_{way}_bytes_total", {"device": device}, count)
        for file in _EVENTS:
            with contextlib.suppress(OSError, ValueError):
                labels = {"device": device, "counter": file.partition("/")[2]}
                yield Sample("oci_slurm_rdma_events_total", labels, int((port / file).read_text()))


def _cpu_sample() -> Sample:
    """For the whole host. The node exporter's own has ten series for each of hundreds of CPUs."""
    with path_on_host("/proc/stat").open() as file:
        user, nice, system, _, _, irq, soft_irq = map(int, file.readline().split()[1:8])
    busy = (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")
    return Sample("oci_slurm_cpu_busy_seconds_total", {}, busy)


def jobs_by_minor() -> dict[str, str]:
    """A job has a socket in slurmd's folder for as long as it holds the node."""
    with contextlib.suppress(OSError):
        sockets = "\n".join(path.name for path in path_on_host(_STEP_SOCKETS).iterdir())
        running = set(re.findall(r"_(\d+)\.\d+", sockets))
        latest = {path.name: path.read_text().strip() for path in path_on_host(str(GPU_JOBS)).iterdir()}
        return {minor: job for minor, job in latest.items() if job in running}
    return {}


class Collector:
    def __init__(self, expected: node.Expected) -> None:
        self._node = expected
        self._slots: dict[str, Slot] = {}
        self._next_reading = self._next_survey = 0.0
        self.jobs_by_index: dict[str, str] = {}

    def samples(self) -> list[Sample]:
        known = faults.load().faults
        found = [_cpu_sample(), *rdma_samples(self._node.rdma_devices)]
        found += [Sample("oci_slurm_health_fault", {"check": each.finding.check}, 1) for each in known]
        if checked := faults.last_checked():
            found.append(Sample("oci_slurm_health_check_timestamp_seconds", {}, checked))
        readings, by_minor = self._read_gpus(), jobs_by_minor()
        jobs = {uuid: by_minor.get(slot.minor, "") for uuid, slot in self._slots.items()}
        self.jobs_by_index = {each["index"]: jobs.get(each["uuid"], "") for each in readings}
        logged = re.findall(r"\bXid (\d+) on GPU (\w+:\w+:\w+)", " ".join(f.finding.detail for f in known))
        by_address = {gpu_at(address): int(code) for code, address in logged}
        xids = {uuid: by_address.get(slot.address, 0) for uuid, slot in self._slots.items()}
        found += gpus.samples(self._node.name, readings, jobs, xids)
        found.append(Sample("oci_slurm_gpus_unread", {}, max(0, self._node.gpus - len(readings))))
        return [*found, Sample("oci_slurm_collected_timestamp_seconds", {}, time.time())]

    def _read_gpus(self) -> list[gpus.Reading]:
        """Through a command that ends, since a process that kept the GPUs open would prevent their reset."""
        if not self._node.gpus or time.monotonic() < self._next_reading:
            return []
        host = Host(self._node, _PROBE_SECONDS)
        try:
            readings = gpus.readings(host.ask(*gpus.QUERY).out)
        except ProbeError as error:
            say(f"warning: {error}")
            self._next_reading = time.monotonic() + _REST_SECONDS
            return []
        if {each["uuid"] for each in readings} - self._slots.keys() and time.monotonic() >= self._next_survey:
            try:
                self._slots |= {
                    each.get("GPU UUID"): Slot(each.get("Minor Number"), gpu_at(each.address))
                    for each in gpu.report(host).gpus
                }
            except ProbeError as error:
                say(f"warning: {error}")
                self._next_survey = time.monotonic() + _REST_SECONDS
        return readings


def main(argv: list[str]) -> int:
    interval, collector, told = int(argv[0]), Collector(node.load(node.FILE)), dict[str, str]()
    while is_current_release():
        due = time.monotonic() + interval
        # The alarm ends a process that is stuck. systemd then removes its file, so no old reading is served.
        signal.alarm(interval + 3 * _PROBE_SECONDS)
        write_file(TEXT_FILES / "node.prom", render(collector.samples()))
        # For DCGM's exporter.
        for index, job in collector.jobs_by_index.items() - told.items():
            file = TEXT_FILES / "jobs" / index
            write_file(file, f"{job}\n") if job else file.unlink(missing_ok=True)
        told |= collector.jobs_by_index
        time.sleep(max(0, due - time.monotonic()))
    return 0
