"""Which drains the health check sets, and that it lifts none."""

import pytest

from oci_slurm.scripts import slurm
from oci_slurm.scripts.contract.lifecycle import RECOVERED, UNTESTED
from oci_slurm.scripts.health import drain
from oci_slurm.scripts.health.findings import Finding

BAD = [Finding("rdma-links", "fail", "mlx5_1 is DOWN")]
GOOD = [Finding("shared-disks", "warn", "/home does not answer")]
REASON = "oci-slurm health: rdma-links: mlx5_1 is DOWN"
DRAIN = [("State=DRAIN", f"Reason={REASON}")]


@pytest.mark.parametrize(
    ("state", "reason", "findings", "expected"),
    [
        ("IDLE", "", BAD, DRAIN),
        ("ALLOCATED", "", BAD, DRAIN),
        ("DOWN+NOT_RESPONDING", "Not responding", BAD, DRAIN),
        ("IDLE+DRAIN", "oci-slurm health: rdma-agent: not yet", BAD, DRAIN),
        ("IDLE+DRAIN", REASON, BAD, []),
        ("IDLE+DRAIN", REASON, GOOD, [("State=DRAIN", f"Reason={RECOVERED}")]),
        ("IDLE+DRAIN", RECOVERED, GOOD, []),
        ("IDLE+DRAIN", RECOVERED, BAD, DRAIN),
        ("IDLE", "", GOOD, []),
        ("IDLE+DRAIN", "Prolog error", BAD, DRAIN),
        ("IDLE+DRAIN", "Prolog error", GOOD, [("State=DRAIN", f"Reason={RECOVERED}")]),
        ("DOWN", "waiting for a cable", BAD, []),
        *(
            ("IDLE+DRAIN", reason, findings, [])
            for reason in (UNTESTED, "oci-slurm nccl: slow", "maintenance", "Kill task failed")
            for findings in (GOOD, BAD)
        ),
    ],
)
def test_what_the_check_tells_slurm(
    monkeypatch: pytest.MonkeyPatch,
    state: str,
    reason: str,
    findings: list[Finding],
    expected: list[tuple[str, ...]],
) -> None:
    updates = []

    def scontrol(*command: str, **_: object) -> str:
        if command[1] == "update":
            updates.append(command[3:])
        why = f"   Reason={reason} [root@2026-01-05T10:00:00]\n" if reason else ""
        return f"NodeName=gpu-0 Arch=x86_64\n   State={state} ThreadsPerCore=2\n{why}"

    monkeypatch.setattr(slurm, "run", scontrol)
    drain.report("gpu-0", findings, needs_test=False)
    assert updates == expected


def test_a_prolog_error_stays_where_it_may_be_the_sites(monkeypatch):
    answers = {
        ("scontrol", "show", "config"): "Prolog[0] = /ours\nProlog[1] = /theirs\n",
        (
            "scontrol",
            "--all",
            "show",
            "node",
            "gpu-0",
        ): "NodeName=gpu-0\n State=IDLE+DRAIN\n Reason=Prolog error",
    }
    monkeypatch.setattr(slurm, "run", lambda *command, **_: answers[command])
    assert drain.report("gpu-0", GOOD, needs_test=False) == (True, False)


# A thread's state, flags and pending signals.
ENDED, WRITING = ("Z", 0x40040C, 0), ("D", 0x400000, 0)
KILLED_IN_A_WRITE, EXITING = ("D", 0x400000, 0x100), ("D", 0x40040C, 0)


@pytest.mark.parametrize(
    ("threads", "is_stuck"),
    [([KILLED_IN_A_WRITE], True), ([ENDED, EXITING], True), ([ENDED], False), ([ENDED, WRITING], False)],
)
def test_a_failed_kill_holds_the_node_while_a_killed_process_is_left(
    monkeypatch, tmp_path, threads, is_stuck
):
    for number, (state, flags, pending) in enumerate(threads, 42):
        (folder := tmp_path / f"proc/42/task/{number}").mkdir(parents=True)
        (folder / "stat").write_text(f"{number} (a) b) {state} 1 42 42 0 -1 {flags} {'0 ' * 21}{pending} 0\n")
    monkeypatch.setenv("OCI_SLURM_HOST_ROOT", str(tmp_path))
    held, updates = "oci-slurm health: Kill task failed", []
    shown = f"NodeName=gpu-0\n State=IDLE+DRAIN\n Reason={held}"
    monkeypatch.setattr(slurm, "run", lambda *command, **_: shown)
    monkeypatch.setattr(slurm, "update", lambda *update: updates.append(update))
    drain.report("gpu-0", GOOD, needs_test=False)
    reason = f"{held}: a) b (pid 42) has been killed and has not ended" if is_stuck else RECOVERED
    assert updates == [(["gpu-0"], "DRAIN", reason)]
