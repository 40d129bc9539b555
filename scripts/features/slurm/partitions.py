"""Slurm's partitions, sized from the hardware that the nodes report. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context

from ...layout import BILLING_PER_GPU

DEFAULT = "gpu"
# Rounding keeps a node with a few megabytes less from changing the file.
_MEMORY_STEP_MB = 16


@dataclass(frozen=True)
class NodeSize:
    cpus: int
    memory_mb: int
    gpus: int


def render(
    groups: Mapping[str, Sequence[NodeSize]], topology: bool = False, retired: Mapping[str, bool] = {}
) -> str:
    """One partition per group. The default, `gpu`, is the group of that name, or else every GPU node.

    A retired partition takes no new job, and is hidden unless its value says that a job waits for it.
    """
    lines = ["# Written by oci-slurm, which replaces edits made here."]
    # Here and not in slurm.conf, since only the nodes can say whether there is a topology.
    lines += ["TopologyPlugin=topology/tree"] if topology else []
    has_gpus = any(node.gpus for nodes in groups.values() for node in nodes)
    for name, nodes in sorted(groups.items()):
        lines += [f"NodeSet=group_{name} Feature={name}", _partition(name, f"group_{name}", nodes, has_gpus)]
    for name, is_named in retired.items():
        lines += [
            f"NodeSet=group_{name} Feature={name}",
            f"PartitionName={name} Nodes=group_{name} State=DRAIN{'' if is_named else ' Hidden=YES'}",
        ]
    if DEFAULT not in groups:
        # A group with no nodes yet may well have GPUs.
        chosen = sorted(name for name, nodes in groups.items() if all(node.gpus for node in nodes))
        if not any(groups[name] for name in chosen):
            chosen = sorted(groups)
        members = "ALL" if len(chosen) == len(groups) else ",".join(f"group_{name}" for name in chosen)
        lines.append(
            _partition(DEFAULT, members, [node for name in chosen for node in groups[name]], has_gpus)
        )
    return "".join(f"{line}\n" for line in lines)


def _weights(nodes: Sequence[NodeSize]) -> str:
    """A job is billed for the largest share that it takes: of a node's GPUs, its CPUs or its memory.

    Rounded down, and by the node with the most for each GPU, so that a GPU with its own share costs one GPU.
    """
    per_cpu = min(BILLING_PER_GPU * node.gpus * 1000 // node.cpus for node in nodes) / 1000
    per_gb = min(BILLING_PER_GPU * node.gpus * 1024 * 1000 // node.memory_mb for node in nodes) / 1000
    # Two digits, for the same reason as _MEMORY_STEP_MB.
    digits = Context(prec=2, rounding=ROUND_DOWN).create_decimal(str(per_gb))
    return f"CPU={per_cpu:g},Mem={digits:f}G,GRES/gpu={BILLING_PER_GPU}"


def _partition(name: str, members: str, nodes: Sequence[NodeSize], is_billed_in_gpus: bool) -> str:
    line = (
        f"PartitionName={name} Nodes={members} Default={'YES' if name == DEFAULT else 'NO'} MaxTime=INFINITE"
    )
    if not nodes:
        return line
    # A job gets its GPUs' share of the CPUs and its CPUs' share of the memory, so small jobs share a node.
    shares = [node.cpus // node.gpus for node in nodes if node.gpus]
    line += f" DefCpuPerGPU={max(1, min(shares))}" if shares else ""
    line += f" TRESBillingWeights={_weights(nodes)}" if is_billed_in_gpus else ""
    per_cpu = min(node.memory_mb // node.cpus for node in nodes)
    memory = per_cpu - per_cpu % _MEMORY_STEP_MB or max(1, per_cpu)
    return f"{line} DefMemPerCPU={memory}"
