"""The entries of docs/runbook.md, by their anchors."""

FAILED_UP = "up-failed"
NO_CAPACITY = "out-of-capacity"
DRAINED_NODE = "a-node-is-drained"
FAILED_GATE = "the-gate-failed"
WAITING_JOBS = "jobs-do-not-start"
SLOW_JOB = "a-job-is-slow"
FULL_DISK = "a-disk-is-full"
DEAD_BASTION = "the-bastion-is-dead"
BAD_STATE = "the-state-is-locked-or-lost"
BILL = "the-bill-is-too-high"
UPGRADING = "upgrading"


def see(entry: str) -> str:
    return f"(docs/runbook.md#{entry})"
