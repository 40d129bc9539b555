#!/usr/bin/python3 -IS
"""A stand-in for nvidia-smi: the summary, -L, -q, -r, --query-gpu and `nvlink -s` of simulated GPUs."""

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(os.environ.get("OCI_SLURM_HOST_ROOT", "/"))

Gpu = dict[str, str]
"""A GPU's properties, under the names that --query-gpu takes."""

REPORT = """\
GPU {pci_bus_id}
    Product Name                          : {name}
    Persistence Mode                      : {persistence_mode}
    MIG Mode
        Current                           : Disabled
        Pending                           : Disabled
    Serial Number                         : {serial}
    GPU UUID                              : {uuid}
    Minor Number                          : {minor_number}
    GPU Recovery Action                   : {recovery}
    PCI
        GPU Link Info
            PCIe Generation
                Max                       : 4
                Current                   : 1
            Link Width
                Max                       : 16x
                Current                   : {pcie_link_width_current}x
    Clocks Event Reasons
        SW Power Cap                      : {power_cap}
        HW Slowdown                       : {clocks_throttle_reasons_hw_power_brake_slowdown}
            HW Thermal Slowdown           : {clocks_throttle_reasons_hw_thermal_slowdown}
            HW Power Brake Slowdown       : {clocks_throttle_reasons_hw_power_brake_slowdown}
    FB Memory Usage
        Total                             : {memory_total}
    ECC Errors
        Volatile
            SRAM Correctable              : 0
            SRAM Uncorrectable Parity     : 0
            SRAM Uncorrectable SEC-DED    : 0
            DRAM Correctable              : 0
            DRAM Uncorrectable            : {ecc_errors_uncorrected_volatile_total}
    Remapped Rows
        Pending                           : {remap_pending}
        Remapping Failure Occurred        : {remap_failed}
    Temperature
        GPU Current Temp                  : {temperature_gpu}
    Fabric
        State                             : {fabric_state}
        Status                            : {fabric_status}
        Health
            Summary                       : {fabric_health}
"""
_REASONS = "clocks_throttle_reasons.active"
# What each fault changes on the last GPU.
FAULTS = {
    "needs-reset": {"recovery": "Reset", "temperature.gpu": "[GPU requires reset]"},
    "unreadable-gpu": {"ecc.errors.uncorrected.volatile.total": "[Unknown Error]"},
    "ecc-error": {"ecc.errors.uncorrected.volatile.total": "2"},
    "pending-remap": {"remap_pending": "Yes"},
    "failed-remap": {"remap_failed": "Yes"},
    "power-brake": {
        "clocks_throttle_reasons.hw_power_brake_slowdown": "Active",
        _REASONS: "0x0000000000000088",
    },
    "power-cap": {"power_cap": "Active"},
    "hot-gpu": {"temperature.gpu": "89", "clocks.sm": "900 MHz", _REASONS: "0x0000000000000020"},
    "narrow-pcie": {"pcie.link.width.current": "8"},
    "fabric-unhealthy": {"fabric_health": "Unhealthy"},
    "slow-nvlink": {"nvlink_speed": "12.5"},
}


def read(name: str) -> str:
    path = ROOT / name
    return path.read_text().strip() if path.exists() else ""


def stop(code: int, message: str) -> NoReturn:
    print(message)  # The real one complains on standard output too.
    sys.exit(code)


def loaded_driver() -> str:
    loaded, library = read("run/lab/driver.version"), read("usr/share/lab/nvidia-driver-570.version")
    if not loaded:
        stop(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")
    if library != loaded:
        stop(
            18, f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {library}"
        )
    return loaded


def visible_minors(host: Any) -> list[int]:
    present = range(host["gpus"] - (read(f"lab/faults/{host['name']}") == "missing-gpu"))
    if "SLURM_JOB_ID" not in os.environ:
        return list(present)
    # On a real node the job's cgroup hides the GPUs that it was not given.
    names = ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS")
    granted = next((os.environ[name] for name in names if name in os.environ), "").split(",")
    return [minor for minor in present if str(minor) in granted]


def loads() -> dict[int, int]:
    """By minor. A process keeps its GPUs busy for as many percent as its LAB_GPU_USE says."""
    found: dict[int, int] = {}
    for process in (ROOT / "proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, KeyError, ValueError):
            if b"LAB_GPU_USE=" in (listed := (process / "environ").read_bytes()):
                variables = dict(entry.partition(b"=")[::2] for entry in listed.split(b"\0"))
                minors = variables[b"CUDA_VISIBLE_DEVICES"].split(b",")
                found |= dict.fromkeys(map(int, minors), int(variables[b"LAB_GPU_USE"]))
    return found


def describe(host: Any, driver: str, index: int, minor: int, load: int) -> Gpu:
    digest = hashlib.sha256(f"{host['name']}/{host['serial']}/{minor}".encode()).hexdigest()
    model = host["gpuModel"]
    registers = host["nvswitch"] and "A100" not in model
    memory, used = host["gpuMemoryGb"] * 1024, host["gpuMemoryGb"] * 8 * load
    return {
        "index": str(index),
        "name": model if model.startswith("NVIDIA") else f"NVIDIA {model}",
        "uuid": f"GPU-{digest[:8]}-{digest[8:12]}-{digest[12:16]}-{digest[16:20]}-{digest[20:32]}",
        "serial": f"{int(digest[32:], 16) % 10**13:013}",
        "pci.bus_id": f"00000000:{0x0F + 0x18 * minor:02X}:00.0",
        "minor_number": str(minor),
        "driver_version": driver,
        "persistence_mode": "Enabled",
        "vbios_version": "simulated",
        "memory.total": f"{memory} MiB",
        "memory.free": f"{memory - used} MiB",
        "memory.used": f"{used} MiB",
        "utilization.gpu": f"{load} %",
        "utilization.memory": f"{load // 2} %",
        "power.draw": f"{55 + 3.2 * load:.2f} W",
        "temperature.memory": str(35 + load // 3) if host["nvswitch"] else "N/A",
        "clocks.sm": "1410 MHz" if load else "210 MHz",
        "clocks.mem": "1215 MHz",
        _REASONS: f"0x{0 if load else 1:016X}",
        "ecc.errors.corrected.volatile.total": "0",
        "fabric.state": "Completed" if registers else "N/A",
        "fabric.status": "Success" if registers else "N/A",
        "fabric_health": "Healthy" if registers else "N/A",
        "recovery": "None",
        "pcie.link.width.current": "16",
        "power_cap": "Not Active",
        "clocks_throttle_reasons.hw_thermal_slowdown": "Not Active",
        "clocks_throttle_reasons.hw_power_brake_slowdown": "Not Active",
        "ecc.errors.uncorrected.volatile.total": "0",
        "remap_pending": "No",
        "remap_failed": "No",
        "temperature.gpu": str(31 + load // 3),
        "nvlink_speed": "25"
        if "A100" in model
        else "53.125"
        if "B200" in model or "B300" in model
        else "26.562",
        **(FAULTS.get(read(f"lab/faults/{host['name']}"), {}) if minor == host["gpus"] - 1 else {}),
    }


def heading(gpu: Gpu) -> str:
    return f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})"


def summary(gpus: list[Gpu], driver: str) -> list[str]:
    rows = [f"{gpu['index']:>3}  {gpu['name']:<24}{gpu['pci.bus_id']}  {gpu['memory.total']}" for gpu in gpus]
    return [f"NVIDIA-SMI {driver}    Driver Version: {driver}", "These GPUs are simulated by the lab.", *rows]


def report(gpus: list[Gpu], driver: str) -> list[str]:
    top = [f"{'Driver Version':<42}: {driver}", "", f"{'Attached GPUs':<42}: {len(gpus)}"]
    blocks = [REPORT.format_map({key.replace(".", "_"): text for key, text in gpu.items()}) for gpu in gpus]
    return ["", "==============NVSMI LOG==============", "", *top, *blocks]


def links(gpus: list[Gpu]) -> list[str]:
    def rows(gpu: Gpu) -> list[str]:
        return [
            f"\t Link {link}: {gpu['nvlink_speed']} GB/s"
            for link in range(12 if "A100" in gpu["name"] else 18)
        ]

    return [line for gpu in gpus for line in (heading(gpu), *rows(gpu))]


def query(gpus: list[Gpu], fields: list[str], style: list[str]) -> list[str]:
    keys = [field.strip().removeprefix("gpu_") for field in fields]
    table = [{**gpu, "count": str(len(gpus))} for gpu in gpus]
    for key in keys:
        if key not in table[0]:
            stop(2, f'Field "{key}" is not simulated.')
    units = {
        key: table[0][key].split()[1] for key in keys if table[0][key].endswith((" MiB", " %", " W", " MHz"))
    }
    header = ", ".join(f"{key} [{units[key]}]" if key in units else key for key in keys)
    bare = units if "nounits" in style else {}
    rows = [", ".join(row[key].split()[0] if key in bare else row[key] for key in keys) for row in table]
    return rows if "noheader" in style else [header, *rows]


def reset(gpus: list[Gpu]) -> list[str]:
    """As the real one, it refuses GPUs that a job or the fabric manager has open."""
    if os.geteuid():
        stop(4, "Insufficient Permissions")
    users = (["systemctl", "is-active", "--quiet", "nvidia-fabricmanager"], ["pgrep", "-f", "^slurmstepd: "])
    if any(subprocess.run(each, capture_output=True, check=False).returncode == 0 for each in users):
        stop(
            255,
            f"A GPU could not be reset:\n  GPU {gpus[0]['pci.bus_id']}: In use by another client",
        )
    return [*(f"GPU {gpu['pci.bus_id']} was successfully reset." for gpu in gpus), "All done."]


def main() -> None:
    parser = argparse.ArgumentParser(prog="nvidia-smi", description=__doc__, allow_abbrev=False)
    parser.add_argument("command", nargs="?", choices=["nvlink"])
    parser.add_argument("-s", "--status", action="store_true")
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-q", "--query", action="store_true")
    parser.add_argument("-r", "--gpu-reset", action="store_true")
    parser.add_argument("-i", "--id")
    parser.add_argument("--query-gpu")
    parser.add_argument("--format", default="csv")
    options = parser.parse_args()

    host = json.loads(read("lab/host/hardware.json"))
    while read(f"lab/faults/{host['name']}") == "smi-hangs":
        time.sleep(1)
    driver = loaded_driver()
    busy = loads() if "utilization" in (options.query_gpu or "") else {}
    gpus = [
        describe(host, driver, index, minor, busy.get(minor, 0))
        for index, minor in enumerate(visible_minors(host))
    ]
    if options.id:
        gpus = [gpu for gpu in gpus if {gpu["index"], gpu["uuid"]} & set(options.id.split(","))]
    if not gpus:
        stop(6, "No devices were found")

    if options.command:
        lines = links(gpus) if host["nvswitch"] else []
    elif options.gpu_reset:
        lines = reset(gpus)
    elif options.list_gpus:
        lines = [heading(gpu) for gpu in gpus]
    elif options.query:
        lines = report(gpus, driver)
    elif options.query_gpu:
        lines = query(gpus, options.query_gpu.split(","), options.format.split(","))
    else:
        lines = summary(gpus, driver)
    print("\n".join(lines))


if __name__ == "__main__":
    main()
