"""Turns nvidia-smi's readings into the metrics that DCGM's exporter would give. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from .exposition import Sample

_LABELS = ("index", "uuid", "name", "vbios_version")
_REASONS = "clocks_throttle_reasons.active"
_METRICS = {
    "utilization.gpu": "DCGM_FI_DEV_GPU_UTIL",
    "utilization.memory": "DCGM_FI_DEV_MEM_COPY_UTIL",
    "memory.used": "DCGM_FI_DEV_FB_USED",
    "memory.free": "DCGM_FI_DEV_FB_FREE",
    "power.draw": "DCGM_FI_DEV_POWER_USAGE",
    "temperature.gpu": "DCGM_FI_DEV_GPU_TEMP",
    "temperature.memory": "DCGM_FI_DEV_MEMORY_TEMP",
    "clocks.sm": "DCGM_FI_DEV_SM_CLOCK",
    "clocks.mem": "DCGM_FI_DEV_MEM_CLOCK",
    _REASONS: "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS",
    "ecc.errors.corrected.volatile.total": "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL",
    "ecc.errors.uncorrected.volatile.total": "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL",
}
_FIELDS = (*_LABELS, *_METRICS)
QUERY = ("nvidia-smi", f"--query-gpu={','.join(_FIELDS)}", "--format=csv,noheader,nounits")
# Hardware slowdown, software and hardware thermal slowdown, and the power brake. Not the power cap, at which
# a healthy GPU runs under full load.
_THROTTLED = 0x08 | 0x20 | 0x40 | 0x80

Reading = dict[str, str]


def readings(printed: str) -> list[Reading]:
    """Of the GPUs that answer. nvidia-smi complains of the others between the rows."""
    rows = ([cell.strip() for cell in line.split(",")] for line in printed.splitlines())
    return [dict(zip(_FIELDS, row)) for row in rows if len(row) == len(_FIELDS) and row[0].isdecimal()]


def _number(text: str) -> float | None:
    """None for a cell such as [N/A]."""
    if re.fullmatch(r"0x[0-9A-Fa-f]+", text):
        return int(text, 16)
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else None


def samples(
    host: str, gpus: list[Reading], jobs: Mapping[str, str], xids: Mapping[str, int]
) -> Iterator[Sample]:
    """`jobs` and `xids` are by UUID."""
    for gpu in gpus:
        labels = {"gpu": gpu["index"], "UUID": gpu["uuid"], "device": f"nvidia{gpu['index']}"}
        labels |= {"modelName": gpu["name"], "Hostname": host}
        yield Sample("oci_slurm_gpu_info", labels | {"vbios": gpu["vbios_version"]}, 1)
        labels["hpc_job"] = jobs.get(gpu["uuid"], "")
        yield Sample("DCGM_FI_DEV_XID_ERRORS", labels, xids.get(gpu["uuid"], 0))
        for field, name in _METRICS.items():
            if (value := _number(gpu[field])) is not None:
                yield Sample(name, labels, value)
        if (reasons := _number(gpu[_REASONS])) is not None:
            yield Sample("oci_slurm_gpu_throttled", labels, bool(int(reasons) & _THROTTLED))
