"""The collector of metrics, on the lab's simulated hardware."""

import pytest

from oci_slurm.scripts.features.monitoring import collector, gpus
from oci_slurm.scripts.features.monitoring.exposition import Sample, render
from oci_slurm.scripts.health import main, node

from .test_health_on_stand_ins import machine  # noqa: F401


@pytest.fixture
def host(machine):  # noqa: F811
    machine.boot()
    machine.write("proc/stat", "cpu  100 0 100 5000 7 0 0 0\n")
    return machine


def read(host, name, label="gpu"):
    found = collector.Collector(node.load(host.root / "node.json")).samples()
    return {each.labels.get(label): each for each in found if each.name == name}


def test_a_gpu_has_its_jobs_label_only_while_the_job_runs(host):
    for minor, job in {0: 7, 1: 7, 2: 17, 3: 8}.items():
        host.write(f"run/oci-slurm-gpu-jobs/{minor}", f"{job}\n")
    for name in ("gpu-0_7.4294967292", "gpu-0_8.0", "cred_state"):
        host.write(f"var/lib/slurm/slurmd/{name}", "")
    host.write("proc/9/environ", "CUDA_VISIBLE_DEVICES=0,1\0LAB_GPU_USE=90\0")
    use = read(host, "DCGM_FI_DEV_GPU_UTIL").values()
    assert [(each.labels["hpc_job"], each.value) for each in use] == [
        *[("7", 90)] * 2,
        ("", 0),
        ("8", 0),
        *[("", 0)] * 4,
    ]


@pytest.mark.parametrize(
    ("fault", "name", "value"),
    [
        ("hot-gpu", "oci_slurm_gpu_throttled", 1),
        ("power-brake", "oci_slurm_gpu_throttled", 1),
        ("power-cap", "oci_slurm_gpu_throttled", 0),
        ("ecc-error", "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", 2),
        ("unreadable-gpu", "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", None),
        ("missing-gpu", "DCGM_FI_DEV_GPU_UTIL", None),
    ],
)
def test_a_fault_shows_on_its_gpu_and_what_cannot_be_read_is_left_out(host, fault, name, value):
    host.fault(fault)
    assert [each.value for each in read(host, name).values()] == [0] * 7 + [value] * (value is not None)


def test_an_xid_shows_on_its_gpu(host):
    host.fault("xid")
    main([*host.node_option, "--before-test"])
    assert [each.value for each in read(host, "DCGM_FI_DEV_XID_ERRORS").values()] == [119] + [0] * 7


def test_rdma_traffic_is_in_bytes_though_the_kernel_counts_words(host):
    host.write("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "1000\n")
    assert read(host, "oci_slurm_rdma_transmitted_bytes_total", "device")["mlx5_0"].value == 4000


def test_a_complaint_between_the_rows_loses_no_other_gpu():
    row = "1, GPU-b, NVIDIA A10, 94.02, 3, 0, 1, 22000, [N/A], 30, N/A, 210, 405, 0x0000000000000001, 0, 0"
    printed = f"Unable to determine the device handle for GPU0000:0F:00.0: Unknown Error\n{row}\n"
    values = {each.name: each.value for each in gpus.samples("gpu-0", gpus.readings(printed), {}, {})}
    assert values["DCGM_FI_DEV_GPU_UTIL"] == 3
    assert not {"DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_MEMORY_TEMP"} & values.keys()


def test_a_label_stays_one_label():
    assert render([Sample("m", {"a": 'x"} 1\n\\', "b": ""}, True)]) == 'm{a="x\\"} 1\\n\\\\"} 1.0\n'
