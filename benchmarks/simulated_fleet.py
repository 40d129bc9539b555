"""Runs on a lab's bastion as root, and makes it believe in NODES nodes of eight GPUs and sixteen RDMA ports.

It serves each node's metrics at an address of its own on loopback, and stands in for scontrol and squeue.
Arguments: NODES, and a real node exporter's answer in a file.
"""

import asyncio
import functools
import importlib
import random
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, "/opt/oci-slurm/current")
common, encoding, lifecycles, records, collector, exposition, gpus, install = (
    importlib.import_module(f"scripts.{name}")
    for name in (
        *("engine.common", "contract.encoding", "engine.lifecycles", "engine.records"),
        *(f"features.monitoring.{each}" for each in ("collector", "exposition", "gpus", "install")),
    )
)
NODES, SAMPLE = int(sys.argv[1]), Path(sys.argv[2]).read_text()
JOBS_IN_TURN, JOB_SECONDS = 6, 40
_SQUEUE = """#!/bin/sh
case "$*" in *Name:*) mark=$(echo "$*" | sed 's/.*Name://'); exec sed "s/;/$mark/g" /run/fleet-jobs ;; esac
"""
_SCONTROL = """#!/bin/sh
case "$*" in *"show node"*) exec cat /run/fleet-nodes ;; esac
"""


def address(index: int) -> str:
    return f"127.1.{index // 250}.{index % 250 + 1}"


def job_on(index: int, turn: int) -> int:
    return 10_000 * (turn + 1) + index


def pretend() -> None:
    """Each node is a copy of gpu-0, and runs a job. As many jobs wait."""
    subprocess.run(["systemctl", "stop", "oci-slurm-healer", "oci-slurm@*.timer"], check=True)
    shown = subprocess.check_output(["scontrol", "show", "node", "gpu-0"], text=True)
    shown = shown.replace("State=IDLE", "State=ALLOCATED").replace("AllocTRES=", "AllocTRES=gres/gpu=8")
    Path("/run/fleet-nodes").write_text("".join(shown.replace("gpu-0", f"gpu-{i}") for i in range(NODES)))
    now, rows = int(time.time()), []
    for index in range(NODES):
        job, who = job_on(index, JOBS_IN_TURN - 1), f"user{index % 200};account{index % 8}"
        rows.append(f"{job};{job};{who};RUNNING;gpu-{index};gres/gpu=8;{now};{now};None;train;\n")
        rows.append(f"{index};{index};{who};PENDING;;gres/gpu=8;{now};N/A;Priority;sweep;\n")
    Path("/run/fleet-jobs").write_text("".join(rows))
    for name, text in (("squeue", _SQUEUE), ("scontrol", _SCONTROL)):
        common.write_file(Path("/usr/local/bin", name), text, 0o755)

    known, held = records.Records.load(), lifecycles.read()
    first, life = known.nodes["gpu-0"], held.nodes["gpu-0"]
    # With no scripts on record, nothing is installed on them.
    copies = (
        replace(
            first,
            name=f"gpu-{i}",
            address=address(i),
            identity=f"copy-{i}",
            facts=first.facts | {"scripts": ""},
        )
        for i in range(NODES)
    )
    known.nodes = {node.name: node for node in copies}
    held.nodes = dict.fromkeys(known.nodes, life)
    installs = {node.identity: install.Installed(has_exporter=True) for node in known.nodes.values()}
    common.write_file(install.file_of("hosts"), encoding.dumps(install.Installs(installs)))
    lifecycles.stored.save("lifecycles.json", held, 1)
    known.save()


@functools.lru_cache(maxsize=1)
def metrics(second: int) -> bytes:
    """With @NODE@ and @JOB@ to fill in."""
    rows = (
        f"{gpu}, GPU-{gpu}-@NODE@, NVIDIA H100 80GB HBM3, simulated, {random.randrange(60, 100)}, "
        f"{random.randrange(50)}, 70000, 11000, {random.uniform(300, 700):.2f}, "
        f"{random.randrange(50, 70)}, 60, {random.randrange(1700, 1980)}, 2619, 0x4, 0, 0\n"
        for gpu in range(8)
    )
    readings = gpus.readings("".join(rows))
    found = list(gpus.samples("@NODE@", readings, {each["uuid"]: "@JOB@" for each in readings}, {}))
    for port in (f"mlx5_{index}" for index in range(16)):
        for way in ("transmitted", "received"):
            count = (second + random.random()) * 1e10
            found.append(exposition.Sample(f"oci_slurm_rdma_{way}_bytes_total", {"device": port}, count))
        for file in collector._EVENTS:
            labels = {"device": port, "counter": file.partition("/")[2]}
            found.append(exposition.Sample("oci_slurm_rdma_events_total", labels, 0))
    found.append(exposition.Sample("oci_slurm_collected_timestamp_seconds", {}, second))
    made = tuple({each.name for each in found})
    rest = [line for line in SAMPLE.splitlines(keepends=True) if not line.startswith(("#", *made))]
    return str(exposition.render(found) + "".join(rest)).encode()


async def serve(began: float) -> None:
    async def answer(index: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while await reader.read(4096):
            turn = min(JOBS_IN_TURN - 1, int((time.time() - began) / JOB_SECONDS))
            body = metrics(int(time.time())).replace(b"@JOB@", b"%d" % job_on(index, turn))
            body = body.replace(b"@NODE@", b"%032d" % index)
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n" % len(body)
                + body
            )
        writer.close()

    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * NODES, 4 * NODES))
    for index in range(NODES):
        await asyncio.start_server(functools.partial(answer, index), address(index), 291)
    await asyncio.Event().wait()


if __name__ == "__main__":
    pretend()
    asyncio.run(serve(time.time()))
