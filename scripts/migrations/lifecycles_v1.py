"""The first lifecycles of a cluster that kept its nodes' states in Slurm's drain reasons alone."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ..contract import lifecycle, stages
from ..contract.encoding import digest
from ..contract.lifecycle import Conditions, Kind, Lifecycle, Owner
from ..slurm import NodeState
from . import payloads_v1


def derive(folder: Path, states: Mapping[str, NodeState]) -> tuple[bool, dict[str, Lifecycle]]:
    """Whether nodes need a pass, and each node's lifecycle. A new cluster has no records, and so no nodes."""
    path, payloads = folder / "records.json", payloads_v1.on_this_bastion()
    records = json.loads(path.read_text())["nodes"] if path.exists() else {}
    containers, policy = payloads.get(stages.CONTAINERS.name), payloads.get(stages.POLICY.name)
    reasons = {name: state.reason for name, state in states.items() if state.drained}
    # A test that was killed has left these drains lifted, behind its reservation.
    for journal in sorted(folder.glob("validation/*/lifted-drains.json")):
        reasons = {**json.loads(journal.read_text()), **reasons}
    passes, nodes = _passes(folder), {}
    for name, record in records.items():
        group = containers.groups.get(record["group"]) if containers else None
        conditions = Conditions(
            record["identity"], 0, digest(group.nccl_conf) if group and group.has_gpus else ""
        )
        # A node that was let in while validation was off has been in service, but is in no verdict.
        when = passes.get((name, record["identity"].partition("/")[0])) if record["admitted"] else None
        node = lifecycle.passed(Lifecycle(conditions), when) if when else Lifecycle(conditions)
        nodes[name] = _with_holds(node, record, reasons.get(name, ""))
    return not policy or policy.requires_pass, nodes


def _passes(folder: Path) -> dict[tuple[str, str], float]:
    """When each node last passed, by its name and its instance."""
    passes = {}
    for path in sorted(folder.glob("validation/*/verdict.json")):
        try:
            verdict = json.loads(path.read_text())
        except ValueError:
            continue  # A power cut or a full disk cut it short.
        when = datetime.strptime(verdict["startedAt"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
        nodes = verdict["nodes"].items()
        passes.update({(name, node["instance"]): when for name, node in nodes if node["status"] == "passed"})
    return passes


def _with_holds(node: Lifecycle, record: Any, reason: str) -> Lifecycle:
    """The holds of admins and of the health check are read from Slurm, as at any other time."""
    now = time.time()
    if record["failed"]:
        failures = "; ".join(f"{stage}: {why}" for stage, why in record["failed"].items())
        node = lifecycle.hold(node, Owner.SETUP, failures, now)
    for owner in (Owner.REMOVAL, Owner.REPLACE):
        if reason.startswith(owner.prefix):
            node = lifecycle.hold(node, owner, reason.removeprefix(owner.prefix), now, Kind.PENDING)
    if reason.startswith(Owner.GATE.prefix):
        node = lifecycle.failed(node, reason.removeprefix(Owner.GATE.prefix), now)
    # Slurm may have written this over an admin's reason, of which there is no other record.
    if reason.startswith(lifecycle.KILL_FAILED):
        node = lifecycle.hold(node, Owner.ADMIN, f"Drained before the upgrade: {reason}", now)
    # Only a test lifted the drain of a patch that had stopped.
    if reason.startswith(Owner.PATCH.prefix):
        node = lifecycle.failed(node, reason.removeprefix("oci-slurm "), now)
    return node
