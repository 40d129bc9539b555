"""Answers the autopilot, and notices when it stays away."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

from ... import slurm
from ...contract import runbook, stages
from ...contract.lifecycle import Kind, Owner
from ...contract.wishes import FAILURES_TO_STOP, Claim, Claimed, Visit, Wishes
from ...engine import drain, kept, lifecycles, stored
from ...engine.common import listed
from ...engine.records import Records
from ..slurm import placeholders
from ..validation import unpaired
from . import observe, queue
from .decide import Group, decide
from .journal import Journal

_IGNORED_SECONDS = 3600


def _wishes(journal: Journal, running: list[str] | None) -> Wishes:
    """It notes in the journal what later calls need."""
    records, states, now = Records.load(), slurm.nodes(), time.time()
    current, elastic = lifecycles.as_of_now(states), kept.payload_of(stages.POLICY).elastic
    names = sorted(records.nodes if running is None else running, key=lambda name: (len(name), name))
    known = {name: current.nodes[name] for name in names if name in current.nodes and name in records.nodes}
    retired = [records.nodes[name] for name, node in known.items() if observe.is_retired(node)]
    sizes = {name: observe.size_of(records, name, group) for name, group in elastic.items()}
    groups, entries = {}, queue.entries() if elastic else []
    ends = queue.ends_by_node(entries)
    # A reservation of every node, as for maintenance, has these too.
    reserved = {
        n for n, state in (slurm.placeholders() if elastic else {}).items() if "RESERVED" in state.states
    }
    for name, group in elastic.items():
        members = [each for each in names if each.rpartition("-")[0] == name]
        shortage = journal.brakes.shortages.get(name)
        groups[name] = Group(
            [
                replace(node, busy_seconds=ends.get(node.name, now) - now)
                for node in observe.nodes_of(members, sizes[name], records, current, states, now)
            ],
            [node for node in group.names if node in names or placeholders.name_for(node) not in reserved],
            group.idle_timeout,
            (shortage.most if shortage else len(group.names)) * journal.brakes.may_launch(name, now),
        )
    journal.futile = {job: until for job, until in journal.futile.items() if until > now}
    jobs, room = observe.waiting_jobs(entries, sizes, journal.futile, now) if groups else ([], {})
    decision = decide(groups, jobs, room)
    journal.futile |= dict.fromkeys(decision.futile, now + _IGNORED_SECONDS)
    journal.starved = decision.starved
    journal.retired |= {node.name: node.instance for node in retired}
    return Wishes(
        decision.add,
        decision.remove,
        {
            node.name: node.instance
            for node in retired
            if Owner.ADMIN not in known[node.name].holds
            and not (node.name in states and states[node.name].busy)
        },
        [name for name, node in known.items() if observe.has_failed_as_new(records.nodes[name], node)],
        [name for name in names if not (name in records.nodes and records.nodes[name].admitted)],
        journal.brakes,
        journal.problem,
        records.nodes.keys() != set(names),
    )


def answer(visit: Visit) -> Wishes:
    stored.require_volume()
    journal = Journal.load()
    journal.heard, journal.due = time.time(), time.time() + visit.back_within
    journal.brakes = visit.brakes or journal.brakes
    journal.problem = journal.problem if visit.problem is None else visit.problem
    try:
        if visit.running is None:
            return Wishes(brakes=journal.brakes)
        unpaired.end_passes(Records.load())
        return _wishes(journal, visit.running)
    finally:
        journal.save()


def claim(asked: Claim) -> Claimed:
    """The hold comes before the look for jobs, so none can start on a node that is called empty."""
    records, ends = (
        Records.load(),
        queue.ends_by_node(queue.entries() if len(asked.nodes) > asked.most else []),
    )
    with lifecycles.editing() as current:
        holds = {name: node.holds.get(Owner.AUTOPILOT) for name, node in current.nodes.items()}
        held = {name for name, hold in holds.items() if hold and hold.detail == asked.why}
        in_order = sorted(asked.nodes, key=lambda name: (name in ends, name not in held, ends.get(name, 0)))
        chosen = in_order[: asked.most]
        # Anew, since the hold lapses by its age.
        current.lift(held, Owner.AUTOPILOT)
        current.hold(chosen, Owner.AUTOPILOT, asked.why, Kind.PENDING)
    nodes = records.named(records.nodes.keys() & chosen)
    busy = [node.name for node in nodes if drain.jobs_on([node])] if drain.jobs_on(nodes) else []
    return Claimed([name for name in chosen if name not in busy], busy)


def troubles() -> dict[str, str]:
    """What needs a person, each under a key that lasts as long as it does."""
    journal, found = Journal.load(), {}
    if journal.brakes.has_stopped:
        found["autopilot stopped"] = (
            f"The autopilot launches no more nodes, since {FAILURES_TO_STOP} launches in a row failed. "
            f"The last: {journal.brakes.last_failure} "
            "Mend the cause, and run: oci-slurm autopilot --once --resume"
        )
    for job in journal.starved:
        found[f"autopilot job {job}"] = (
            f"Job {job} has waited a day, so idle nodes bill for it until busy ones come free. "
            f"To let them go: scontrol hold {job}"
        )
    if journal.problem:
        found[f"autopilot {journal.problem[:60]}"] = f"The autopilot is held up. {journal.problem}"
    if time.time() > journal.due and kept.last_payload(stages.VALIDATION) is not None:
        wanted = _wishes(journal, None) if journal.heard or kept.elastic_nodes() else Wishes()
        if waiting := _sentences(wanted):
            found["autopilot silent"] = (
                f"The autopilot is not running. {' '.join(waiting)} Start it with: oci-slurm autopilot"
            )
    return found


def _sentences(wanted: Wishes) -> list[str]:
    kinds: Mapping[str, list[str]] = {
        "Jobs wait for {}.": wanted.add,
        "Idle and billing: {}.": wanted.remove,
        "To be replaced: {}.": [*wanted.retired],
    }
    return [words.format(listed(names)) for words, names in kinds.items() if names]


def summary() -> list[str]:
    journal, now = Journal.load(), time.time()
    lines = [f"The autopilot last called {now - journal.heard:.0f} s ago."] * bool(journal.heard)
    lines += [
        f"OCI had no more hosts for {group}. The autopilot tries again in {shortage.until - now:.0f} s. "
        + runbook.see(runbook.NO_CAPACITY)
        for group, shortage in journal.brakes.shortages.items()
        if shortage.until > now
    ]
    if futile := [job for job, until in journal.futile.items() if until > now]:
        lines.append(f"Job {listed(futile)} did not start on idle nodes, and launches none for an hour.")
    return lines
