#!/usr/bin/python3
"""Bring a lab host's simulated hardware up, late and in stages as a real node's comes up.

The commands in bin/ read the state that this leaves in /run/lab, which a reboot empties.
"""

import json
import os
import re
import stat
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(os.environ.get("OCI_SLURM_HOST_ROOT", "/"))
DEVICES_AFTER_SECONDS = 2
RDMA_AFTER_SECONDS = 6
KERNEL_MESSAGES = {
    "xid": ["NVRM: Xid (PCI:0000:0f:00): 119, pid=4100, name=python3, Timeout waiting for RPC from GSP0!"],
    "xid-79": [
        "NVRM: Xid (PCI:0000:0f:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
    ],
    "job-xid": ["NVRM: Xid (PCI:0000:0f:00): 31, pid=4100, name=python3, Ch 00000008, MMU Fault"],
    "fatal-sxid": ["nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 8 LTSSM Fault Up"],
    "port-flaps": [f"mlx5_core 0000:0c:00.0 rdma0: Link {way}" for way in ("down", "up") * 3],
}


def hardware() -> Any:
    return json.loads((ROOT / "lab/host/hardware.json").read_text())


def write(name: str, text: str) -> None:
    path = ROOT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)


def make_device(name: str, major: int = 1, minor: int = 3) -> None:
    """By default the null device, which a container may create."""
    path = ROOT / "dev" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        os.mknod(path, stat.S_IFCHR, os.makedev(major, minor))
        path.chmod(0o666)


def configured_modules() -> list[str]:
    files = sorted((ROOT / "etc/modules-load.d").glob("*.conf"))
    lines = (line.strip() for file in files if file.exists() for line in file.read_text().splitlines())
    return [line.replace("-", "_") for line in lines if line and not line.startswith(("#", ";"))]


def place_gpus(host: Any) -> None:
    """Spread the GPUs over the sockets, at the addresses that nvidia-smi gives."""
    sockets, cores, _ = map(int, re.findall(r"\d+", host["topology"]))
    for minor in range(host["gpus"]):
        firsts = [(minor * sockets // host["gpus"] + thread * sockets) * cores for thread in (0, 1)]
        cpus = ",".join(f"{first}-{first + cores - 1}" for first in firsts)
        device = f"sys/bus/pci/devices/0000:{0x0F + 0x18 * minor:02x}:00.0"
        write(f"{device}/local_cpulist", f"{cpus}\n")
        # A 3D controller. PyTorch's Gloo reads this of every device.
        write(f"{device}/class", "0x030200\n")
        write(f"{device}/vendor", "0x10de\n")
        (ROOT / device / "config").write_bytes(bytes(64))


def show_fault(host: Any, fault: str) -> None:
    """In the files of sysfs, on the first GPU or port. The commands in bin/ look at the fault themselves."""
    if host["gpus"]:
        config = b"\xff" * 64 if fault == "off-the-bus" else bytes(64)
        with (ROOT / "sys/bus/pci/devices/0000:0f:00.0/config").open("r+b") as file:
            file.write(config)
    for index, device in enumerate(host["rdmaDevices"] if host["rdmaNetwork"] else ()):
        port, own = f"sys/class/infiniband/{device}/ports/1", "" if index else fault
        gid = "0000:" * 7 + "0000" if own == "no-rdma-address" else "0000:" * 5 + f"ffff:0ae0:{index:04x}"
        write(f"{port}/gids/3", f"{gid}\n")
        write(f"{port}/gid_attrs/types/3", "IB/RoCE v1\n" if own == "wrong-gid" else "RoCE v2\n")
        write(f"{port}/gid_attrs/ndevs/3", f"{device if host.get('rdmaPlanes', 1) > 1 else f'rdma{index}'}\n")
        write(f"{port}/rate", "50 Gb/sec (2X EDR)\n" if own == "slow-port" else "100 Gb/sec (4X EDR)\n")
        write(
            f"run/lab/bit-errors/{device.replace('_vf', '')}",
            "4E-5\n" if own == "bad-signal" else "15E-255\n",
        )


def count_errors(host: Any, errors: int) -> None:
    """On the first port. No traffic is simulated."""
    names = "port_xmit_data port_rcv_data link_downed symbol_error"
    for index, device in enumerate(host["rdmaDevices"] if host["rdmaNetwork"] else ()):
        for name in names.split():
            count = errors if (index, name) == (0, "symbol_error") else 0
            write(f"sys/class/infiniband/{device}/ports/1/counters/{name}", f"{count}\n")


def log_fault(fault: str) -> None:
    # Half an hour on, since a port that goes down during a boot is no fault.
    stamp = f"[{time.clock_gettime(time.CLOCK_MONOTONIC) + 1800:12.6f}]"
    with (ROOT / "run/lab/kernel.log").open("a") as log:
        log.writelines(f"{stamp} {line}\n" for line in KERNEL_MESSAGES.get(fault, ()))


def current_fault(host: Any) -> str:
    try:
        return str((ROOT / "lab/faults" / host["name"]).read_text().strip())
    except FileNotFoundError:
        return ""


def follow_faults(host: Any, fault: str) -> None:
    """A fault that is there at boot is not logged, so a reboot mends one that is only a message."""
    errors = 0
    while True:
        time.sleep(0.5)
        if fault == "rdma-errors":
            count_errors(host, errors := errors + 5)
        if (latest := current_fault(host)) != fault:
            show_fault(hardware(), fault := latest)
            log_fault(fault)


def bring_up() -> None:
    host = hardware()
    place_gpus(host)
    installed = ROOT / "usr/share/lab/nvidia-driver-570.version"
    has_driver = host["gpus"] > 0 and installed.exists()
    modules = configured_modules() + (["ib_core", "mlx5_core", "mlx5_ib"] if host["rdmaDevices"] else [])
    write("run/lab/kernel.log", "[    0.000000] This kernel log is simulated.\n")
    if has_driver:
        write("run/lab/driver.version", installed.read_text())
        modules += ["nvidia", "nvidia_uvm"]
    for module in modules:
        if has_driver or not module.startswith("nvidia"):
            write(f"run/lab/modules/{module}", "")

    # The real one, for Apptainer's images.
    make_device("fuse", 10, 229)

    time.sleep(DEVICES_AFTER_SECONDS)
    if has_driver:
        for suffix in ["ctl", *range(host["gpus"])]:
            make_device(f"nvidia{suffix}")
    for index in range(len(host["rdmaDevices"])):
        make_device(f"infiniband/uverbs{index}")
    if not host["rdmaDevices"]:
        return

    time.sleep(RDMA_AFTER_SECONDS - DEVICES_AFTER_SECONDS)
    while hardware()["rdmaNetwork"] is None:  # The agent's plugins can be turned on while the host runs.
        time.sleep(2)
    planes = host.get("rdmaPlanes", 1)
    for index in range(len(host["rdmaDevices"])):
        ports = [f"rdma_p{plane}_rail{index}" for plane in range(planes)] if planes > 1 else [f"rdma{index}"]
        for port in ports:
            write(f"run/lab/supplicants/{port}", "AUTHENTICATED\n")
    show_fault(hardware(), current_fault(host))
    count_errors(hardware(), 0)
    write("run/oci-hpc/oci-hpc-rdma-configure.json", json.dumps({"state": "COMPLETED"}))


if __name__ == "__main__":
    bring_up()
    if "--follow" in sys.argv:
        follow_faults(hardware(), current_fault(hardware()))
