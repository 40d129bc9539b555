"""Gets nodes ready for Pulumi to end them, and takes them back if it does not."""

from __future__ import annotations

from collections.abc import Collection

from ... import slurm
from ...contract import stages
from ...contract.lifecycle import TERMINATED, Kind, Owner, as_reason
from ...contract.payloads import Scratch
from ...engine import drain, lifecycles, ssh
from ...engine.common import at_once, listed
from ...engine.records import NodeRecord, Records
from ..storage import scratch


def take_away(
    records: Records,
    names: Collection[str],
    owner: Owner,
    timeout: int | None,
    wish: Scratch,
    is_parking: bool = False,
) -> None:
    """Leaves the nodes empty, held and with no shared file on them."""
    advice = f"{drain.UP_ADVICE} The nodes still bill." if owner is Owner.REMOVAL else drain.COMMAND_ADVICE
    nodes, what = records.named(names), f"This takes away {listed(sorted(names))}"
    move = scratch.plan_to_leave(records, names, wish, is_parking)
    with drain.emptied(nodes, owner, timeout, what, advice):
        move(timeout)
        with lifecycles.editing() as current:
            current.hold(names, owner, "empty, and waiting for Pulumi", Kind.PENDING)


def close_terminated(instances: Collection[str]) -> None:
    """Slurm would go on giving them jobs for minutes, and the healer would take them for failed."""
    if names := {name for name, node in Records.load().nodes.items() if node.instance in instances}:
        with lifecycles.editing() as current:
            current.hold(names, Owner.REMOVAL, TERMINATED)
        slurm.update(slurm.nodes().keys() & names, "DOWN", as_reason(Owner.REMOVAL, TERMINATED))


def take_back(records: Records, names: Collection[str], owner: Owner) -> None:
    """Pulumi may have reimaged or ended some of them meanwhile, so only a host that proves itself returns."""

    def is_same_host(node: NodeRecord) -> bool:
        try:
            return ssh.run(node, ["true"], timeout=30).returncode == 0
        except ssh.Unreachable:
            return False

    lifecycle_of = lifecycles.reconcile().nodes
    nodes = [node for node in records.named(names) if owner in lifecycle_of[node.name].holds]
    silent = [node for node, is_same in zip(nodes, at_once(is_same_host, nodes)) if not is_same]
    for node in silent:
        # Asking again would otherwise find that it has nothing to do.
        node.done.pop("node-hosts", None)
    drain.hold_until(stages.FIRST_CONTACT, records, silent)
    with lifecycles.editing() as current:
        current.lift([node.name for node in nodes], owner)
