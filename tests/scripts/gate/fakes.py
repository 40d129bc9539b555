"""Logs in each nccl-tests format, and a cluster in memory to run the gate on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from in_memory import Host, Slurm

from oci_slurm.config.floors import floors_for
from oci_slurm.config.shapes import SHAPES
from oci_slurm.scripts.contract.lifecycle import UNTESTED, Conditions, Lifecycle
from oci_slurm.scripts.contract.payloads import Validation, ValidationGroup
from oci_slurm.scripts.engine import lifecycles
from oci_slurm.scripts.gate import Request
from oci_slurm.scripts.gate.scheduler import Job

GIB = 1 << 30
SIZES = (8, 1 << 10, 1 << 20, 1 << 25, GIB, 8 * GIB)
FLOORS = floors_for(SHAPES["BM.GPU4.8"])


def nccl_log(
    hosts: Sequence[str] = ("gpu-0", "gpu-1"),
    busbw: float = 220.0,
    *,
    gpus: int = 8,
    sizes: Sequence[int] = SIZES,
    lead: str = "float sum -1",
    titles: str = "time algbw busbw #wrong",
    cells: tuple[str, str] = ("0", "0"),
    ending: str = "",
    network: str | None = "IB",
    name: str | None = None,
    bounds: str = "0 OK",
    model: str = "NVIDIA A100-SXM4-40GB",
) -> str:
    """A run whose largest size reaches `busbw`. `cells` end each half of a row, from #wrong onwards."""
    ranks = len(hosts) * gpus
    lines = [f"# Collective test starting: {name}"] if name else []
    lines += [
        f"# nThread 1 nGpus 1 minBytes {sizes[0]} maxBytes {sizes[-1]} validation: 1",
        "# Using devices",
    ]
    for rank in range(ranks):
        host = hosts[rank // gpus]
        lines.append(
            f"#  Rank {rank:2} Group  0 Pid {700 + rank:6} on {host:>10} "
            f"device {rank % gpus:2} [0x1b] {model}"
        )
    if network:
        lines += [f"{host}:700:731 [0] NCCL INFO Using network {network}" for host in hosts]
    lines.append(f"#       size         count      type   redop    root     {titles}     {titles}")
    for size in sizes:
        speed = busbw * (size / (size + 2e7)) / (sizes[-1] / (sizes[-1] + 2e7))
        algbw = speed * ranks / (2 * max(ranks - 1, 1))
        time = size / algbw / 1e3 if algbw else 5
        half = f"{time:9.{0 if time > 1e4 else 2}f} {algbw:7.2f} {speed:7.2f}"
        lines.append(f"{size:12} {size // 4:13}   {lead} {half} {cells[0]:>6} {half} {cells[1]:>6}{ending}")
    lines += [f"# Out of bounds values : {bounds}", f"# Avg bus bandwidth    : {busbw / 2:g}", "#"]
    return "\n".join(lines) + "\n"


GROUP = ValidationGroup("BM.GPU4.8", 8, 40, True, FLOORS, "")
SETTINGS = Validation(
    enabled=True,
    cluster="dev",
    user="ada",
    container="nccl",
    image_file="/images/nccl.sqsh",
    binary="/opt/tests/all_reduce_perf",
    mounts=("/srv/tests:/opt/tests",),
    mpi="pmix",
    environment={"UCX_TLS": "tcp"},
    time_limit=90,
    queue_wait=0,
    max_bad_nodes=0,
    groups={"gpu": GROUP},
)


@dataclass
class Cluster(Slurm):
    """Also answers `Scheduler.run`, and objects to a drain lifted outside the reservation."""

    folder: Path = Path()
    proven: list[str] = field(default_factory=list)
    banner: str = ""
    teams: list[tuple[str, ...]] = field(default_factory=list)
    rings: list[tuple[str, ...]] = field(default_factory=list)

    def add(self, count: int, *, proven: bool = False) -> None:
        for _ in range(count):
            name = f"gpu-{len(self.hosts)}"
            self.hosts[name] = Host({"IDLE"}) if proven else Host({"IDLE", "DRAIN"}, UNTESTED)
            self.proven += [name] * proven
            with lifecycles.editing() as current:
                current.nodes[name] = Lifecycle(Conditions(name), {}, (Conditions(name),) * proven)

    def request(self, *, everything=False, test=None, broken=None, members=None, **settings: Any) -> Request:
        return Request(
            replace(SETTINGS, **settings),
            self.folder,
            members or {"gpu": list(self.hosts)},
            {name: f"ocid1.instance.{name}" for name in self.hosts},
            [name for name in self.hosts if everything or name not in self.proven] if test is None else test,
            list(self.proven),
            broken or {},
        )

    def host_checks(self, names: list[str]) -> dict[str, dict[str, Any]]:
        def report(name: str) -> dict[str, Any]:
            failed = self.hosts[name].fault == "missing-gpu"
            finding = {
                "check": "gpus",
                "status": "fail" if failed else "ok",
                "detail": f"{8 - failed} of 8 GPUs",
            }
            unkillable = ["python (pid 42)"] * (self.hosts[name].fault == "stuck-process")
            return {"findings": [finding], "facts": {"serial": f"SN-{name}"}, "unkillable": unkillable}

        return {name: report(name) for name in names}

    def update(self, name: str, state: str, reason: str = "") -> None:
        assert reason or name in (self.reservation or []), f"{name} was opened outside the reservation"
        super().update(name, state, reason)

    def run(self, jobs: Sequence[Job]) -> None:
        busy = [name for job in jobs for name in job.nodes]
        assert len(busy) == len(set(busy)) and set(busy) <= set(self.reservation or [])
        for job in jobs:
            assert not any(self.hosts[name].states & {"DRAIN", "ALLOCATED", "DOWN"} for name in job.nodes)
            (self.rings if job.is_ring else self.teams).append(tuple(job.nodes))
            faults = {self.hosts[name].fault for name in job.nodes}
            wire = 163 if "dead-nic" in faults else 186
            speed = 55 if "slow-link" in faults else 220 if len(job.nodes) == 2 and not job.is_ring else wire
            text = nccl_log(
                job.nodes,
                232 if len(job.nodes) == 1 else speed,
                cells=("3" if "wrong-values" in faults else "0", "0"),
                network="Socket" if "sockets" in faults else None if "silent" in faults else "IB",
            )
            job.timed_out = "hang" in faults
            job.exit_code = int(bool(faults & {"hang", "wrong-values", "bad-exit"}))
            if "no-container" in faults:
                text = "slurmstepd: error: execve(): /opt/tests/all_reduce_perf: No such file or directory\n"
            job.log.write_text(self.banner + (text.partition("#       size")[0] if job.timed_out else text))
