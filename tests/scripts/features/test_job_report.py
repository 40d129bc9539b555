from dataclasses import replace

import pytest

from oci_slurm.scripts import slurm
from oci_slurm.scripts.features.monitoring import job_report, job_requests, queue
from oci_slurm.scripts.features.monitoring.runs import Run
from oci_slurm.scripts.features.monitoring.summaries import GpuUse

RUN = Run("7", "7", "ada", "vision", "COMPLETED", 0, 3600, 3600, "cpu=8,gres/gpu=4,mem=64G", "gpu-[0-1]")


def facts(*odd, percent=95, **changes):
    gpus = [GpuUse(f"gpu-{n // 2}", n % 2, percent, 120, 30720, 10240, 1410, 0) for n in range(4)]
    gpus[4 - len(odd) :] = [gpu._replace(**own) for gpu, own in zip(gpus[4 - len(odd) :], odd, strict=True)]
    return replace(job_report.Facts("train", [RUN], gpus, RUN, 8, 7200, 65536, 2048, 4, 12.2), **changes)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (facts(), "Nothing to change: it makes good use"),
        (facts({"percent": 88}, {"megahertz": 1380}), "Nothing to change"),
        (facts(percent=0), "Its GPUs did almost nothing"),
        (facts(*[{"percent": 0, "megahertz": 210}] * 3), "3 of its 4 GPUs did almost nothing"),
        (facts({"megahertz": 900}), "GPU 1 of gpu-1 is slow"),
        (facts({"throttled": 0.5}, {"throttled": 0.6}), "gpu-1 is slow"),
        (facts({"percent": 40, "megahertz": 800}), "GPU 1 of gpu-1 has less to do"),
        (facts(percent=30), "Its GPUs wait most of the time"),
        (facts(percent=30, cpu_seconds=8 * 3500), "Its GPUs wait while its CPUs are full"),
        (facts(gpus=[]), "Its GPUs have too few readings"),
        (facts(runs=[replace(RUN, state="OUT_OF_MEMORY")]), "It ran out of memory"),
        (facts(runs=[replace(RUN, state="FAILED")]), "It failed"),
        (facts(gpus=[], shown=replace(RUN, tres="billing=7999,cpu=128")), "Its CPUs or memory block 8 GPUs"),
        (facts(gpus=[], shown=replace(RUN, tres="cpu=8"), cpu_seconds=3600), "Most of its CPUs did nothing"),
    ],
)
def test_the_advice(given, advice):
    assert job_report.advice(given).startswith(advice)


def test_a_report_has_use_against_the_request_cost_and_restarts_and_no_control_character():
    first = replace(RUN, state="REQUEUED", seconds=600)
    text = job_report.text(facts(name="a\x1b[2J\u202eb", runs=[first, RUN], faults=["gpu-1 failed (Xid 79)"]))
    assert all(line.isprintable() for line in text.splitlines())
    for part in (
        "4 asked for, 95% busy",
        "gpu-1  GPU 1   95% busy  at most 30.0 of 40 GB",
        "8 asked for, 2.0 busy",
        "64.0 GB asked for, at most 2.0 GB used",
        "4.00 GPU-hours in all runs, about $12.20",
        "Restarts:  1",
        "requeued after 10 min",
        "Xid 79",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("tres", "seconds", "megabytes"),
    [
        ("cpu=1-02:00:03,energy=0,fs/disk=9,mem=1.50G,pages=0,vmem=9G", 93603, 1536),
        ("cpu=00:00:07,mem=2048K,vmem=0", 7, 2),
        ("cpu=01:07.500,vmem=1M", 67.5, None),
        ("", None, None),
    ],
)
def test_what_a_step_has_used(tres, seconds, megabytes):
    assert (job_requests.cpu_seconds(tres), job_requests.megabytes(tres)) == (seconds, megabytes)


def test_only_the_owner_and_admins_learn_of_a_job_and_a_task_is_not_its_array(monkeypatch):
    row = "{}|{}|ada|vision|COMPLETED|1|2|1|cpu=1|gpu-0\n".format
    monkeypatch.setattr(slurm, "run", lambda *_, **__: row(8, "7_0") + row(7, "7_1"))
    assert [run.number for run in job_requests.own_runs("7_0", "ada")] == ["8"]
    with pytest.raises(job_requests.Refused, match="Name one, as in: job-report 7_0"):
        job_requests.own_runs("7", None)
    with pytest.raises(job_requests.Refused, match="there is no job 7_0 of yours"):
        job_requests.own_runs("7_0", "bo")


def test_a_task_that_waits_is_known_and_a_requeued_job_that_waits_has_restarted(monkeypatch):
    waiting = "7|{}|ada|vision|PENDING|Unknown|Unknown|0||None assigned\n".format
    monkeypatch.setattr(slurm, "run", lambda *_, **__: waiting("7_[2-9]"))
    with pytest.raises(job_requests.Refused, match="7_5 has not started"):
        job_requests.own_runs("7_5", "ada")
    with pytest.raises(job_requests.Refused, match="there is no job 7_10"):
        job_requests.own_runs("7_10", "ada")
    monkeypatch.setattr(
        slurm, "run", lambda *_, **__: waiting(7) + "7|7|ada|vision|NODE_FAIL|1|2|1|cpu=1|gpu-0"
    )
    text = job_report.text(facts(runs=job_requests.own_runs("7", "ada")))
    assert "State:     pending" in text and "Restarts:  1" in text


def test_a_name_cannot_forge_a_job_in_the_queue():
    name = "x|\n9|9|root|root|RUNNING|gpu-0|gres/gpu=8|1|1|None|y"
    cells = ["7", "7", "ada", "vision", "RUNNING", "gpu-0", "cpu=1,gres/gpu=2", "1", "2", "None", name]
    jobs = queue.parse("".join(f"{cell}|mark" for cell in cells).join(["", "\n", "\n"]), "|mark")
    assert [(job.number, job.gpus, job.name) for job in jobs] == [("7", 2, name)] * 2
