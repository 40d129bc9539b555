"""`oci-slurm-host heal`: looks, decides, writes down what it has decided, and does it."""

from __future__ import annotations

import subprocess
import time
from dataclasses import replace
from pathlib import Path

from ... import slurm
from ...contract import lifecycle, stages
from ...contract.lifecycle import Kind, Owner
from ...engine import kept, lifecycles, ssh
from ...engine.common import StageFailed, is_current_release, say, write_file
from ...engine.records import Records
from ...layout import HOST_COMMAND, KEPT, RUN, STATE
from . import jobs, observe, spares, words
from .decide import SILENT, Plan, decide
from .incidents import RETIRED, Incident, Journal, Phase, Rescue
from .probe import Probe
from .world import Action, Verb

PULSE = Path(f"{RUN}-healer-pulse")
TICKETS = Path(STATE, "tickets")
_ROUND_SECONDS = 2
_NODES_A_SECOND = 200
# With nothing new to see, Slurm is asked only this often.
_CALM_SECONDS = 10
_URGENT_SECONDS = 120
_MOVE_AGAIN_SECONDS = 600


def ticket_path(incident: Incident) -> Path:
    return TICKETS / f"{incident.number}-{incident.node}.txt"


class Healer:
    def __init__(self) -> None:
        self._probe, self._records, self._journal = Probe(), Records(), Journal()
        self._seen: object = None
        self._next_look = self._next_move = 0.0

    def run(self) -> None:
        """Returns once newer scripts have been installed, so that systemd starts those."""
        while is_current_release():
            due = time.monotonic() + max(_ROUND_SECONDS, len(self._records.nodes) / _NODES_A_SECOND)
            try:
                self._round()
            except (StageFailed, slurm.SlurmError) as error:
                say(f"warning: {error}")
                time.sleep(_CALM_SECONDS)
            time.sleep(max(_ROUND_SECONDS / 4, due - time.monotonic()))

    def _round(self) -> None:
        probe, is_due = self._probe, time.monotonic() >= self._next_look
        self._records = Records.load() if is_due else self._records
        probe.look(
            [node for node in self._records.nodes.values() if node.admitted and node.done.get("watcher")]
        )
        faults = {name: [each.finding for each in report.faults] for name, report in probe.reports.items()}
        seen = faults, {*probe.silent_since}, {*probe.lost}
        if is_due or seen != self._seen:
            self._seen, self._next_look = seen, time.monotonic() + _CALM_SECONDS
            self._heal()
        PULSE.touch()

    def _heal(self) -> None:
        if not (settings := kept.last_payload(stages.HEALING)):
            return
        self._journal = before = Journal.load()
        states = slurm.nodes()
        current = lifecycles.as_of_now(states)
        world = observe.world(self._records, self._probe, current, states, before.incidents)
        plan = decide(settings, kept.payload_of(stages.POLICY).boot_timeout, world, before.incidents)
        self._write_down(plan)
        if kept_nodes := plan.kept_nodes(world.now):
            slurm.keep_reserved(KEPT, kept_nodes)
        for action in plan.actions:
            say(f"{action.verb.value}: {action.incident.node} {action.rescue.job if action.rescue else ''}")
            try:
                self._do(action)
            except (slurm.SlurmError, ssh.Unreachable) as error:
                say(f"warning: {error}")
        is_recent = any(world.now - each.since < _URGENT_SECONDS for each in plan.incidents if each.is_open)
        # Only once the requeued jobs may start, or others would take their nodes and the spares first.
        is_keeping = replace(plan, incidents=self._journal.incidents).kept_nodes(world.now)
        self._next_look = 0 if is_recent or is_keeping else self._next_look
        is_reserved = kept_nodes or any("RESERVED" in state.states for state in states.values())
        if not is_keeping and (settings.spares or is_reserved):
            try:
                spares.converge(settings, self._records, current.nodes, self._as_spares_see(states))
            except slurm.SlurmError as error:
                say(f"warning: {error}")
            slurm.keep_reserved(KEPT, set())

    def _as_spares_see(self, states: dict[str, slurm.NodeState]) -> dict[str, slurm.NodeState]:
        """A node under test is not drained, but must not be swapped for a spare that jobs are using."""
        unclosed = {
            each.node for each in self._journal.incidents if each.is_open and each.phase is Phase.RETURNING
        }
        return states | {
            n: replace(states[n], states=states[n].states | {"DRAIN"}) for n in unclosed & states.keys()
        }

    def _write_down(self, plan: Plan) -> None:
        before, nodes = self._journal, self._records.nodes
        facts = {node.instance: before.facts.get(node.instance, {}) for node in nodes.values()}
        for name, report in self._probe.reports.items():
            if name in nodes:
                facts[nodes[name].instance] = facts[nodes[name].instance] | report.facts
        self._journal = Journal(plan.incidents, plan.brake, facts)
        if self._journal != before:
            self._journal.save()
        notes = {each.number: each.note for each in before.incidents}
        for incident in plan.incidents:
            if notes.get(incident.number) != incident.note:
                say(words.summary(incident))
        if plan.brake != before.brake:
            say(f"stopped: {plan.brake}" if plan.brake else "going on")

    def _do(self, action: Action) -> None:
        verb, incident, rescue = action
        if rescue:
            self._do_to_job(verb, incident, rescue)
        elif verb is Verb.REPAIR:
            start = [
                "sudo",
                "-n",
                "systemd-run",
                "--quiet",
                "--collect",
                "--unit=oci-slurm-repair",
                HOST_COMMAND,
            ]
            repair = ["repair", incident.repairs[-1].value, incident.life]
            ssh.run(self._records.nodes[incident.node], [*start, *repair], timeout=20)
        elif verb is Verb.MOVE_SCRATCH:
            if time.monotonic() >= self._next_move:
                self._next_move = time.monotonic() + _MOVE_AGAIN_SECONDS
                _start("move-scratch")
        else:
            self._do_to_lifecycle(verb, incident)

    def _do_to_lifecycle(self, verb: Verb, incident: Incident) -> None:
        names = [incident.node]
        if verb is Verb.RETIRE:
            facts = self._journal.facts.get(incident.instance, {})
            write_file(ticket_path(incident), words.ticket(incident, facts, self._journal.incidents))
        with lifecycles.editing() as current:
            node = current.nodes.get(incident.node)
            if not node or node.conditions.host != incident.host:
                return
            if verb is Verb.SET_DOWN:
                slurm.update(names, "DOWN", lifecycle.drain_reason(node, current.requires_pass))
            elif verb is Verb.RETEST:
                current.apply(names, lifecycle.due_again)
            elif verb is Verb.LIFT:
                report = self._probe.reports.get(incident.node)
                current.lift(names, Owner.HEALING)
                # The node's own checks say so. They cannot tell Slurm while it shows another hold.
                current.lift(
                    names if report and report.is_complete and not report.faults else [], Owner.HEALTH
                )
            else:
                current.apply(names, lifecycle.repaired)
                detail = SILENT if incident.phase is Phase.LOST else f"repair of {words.cause(incident)}"
                detail = f"{RETIRED}{incident.note}" if verb is Verb.RETIRE else detail
                current.hold(names, Owner.HEALING, detail, Kind.FAULT)
        if verb in (Verb.LIFT, Verb.RETEST):
            _start("reconcile")

    def _do_to_job(self, verb: Verb, incident: Incident, rescue: Rescue) -> None:
        sentence = words.to_owner(incident, rescue)
        if verb is Verb.REQUEUE:
            jobs.requeue(rescue.job)
        elif verb is Verb.FORBID_REQUEUE:
            jobs.update(rescue.job, "Requeue=0")
        elif verb is Verb.RELEASE:
            jobs.append_to_output(rescue.job, rescue.user, sentence)
            jobs.release(rescue.job)
            self._note(replace(rescue, is_released=True))
        else:
            # Slurm takes no comment for a job that has ended.
            if rescue.refusal and not jobs.is_queued(rescue.job):
                jobs.append_to_output(rescue.job, rescue.user, sentence)
            jobs.tell(rescue.job, rescue.user, sentence)
            self._note(replace(rescue, is_told=True))

    def _note(self, rescue: Rescue) -> None:
        self._journal.incidents = [each.with_rescue(rescue) for each in self._journal.incidents]
        self._journal.save()


def _start(command: str) -> None:
    subprocess.run(["systemctl", "start", "--no-block", f"oci-slurm@{command}"], check=False)
