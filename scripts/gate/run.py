"""One run of the gate: host checks, NCCL rounds, drains, and the files that record them."""

from __future__ import annotations

import contextlib
import json
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .. import slurm
from ..contract import lifecycle
from ..engine import lifecycles
from ..engine.common import listed
from . import custody, jobs, verdict
from .custody import Entrants, free, held_by_others, reserved_by_others, usable
from .judge import counted, speed_text
from .report import render
from .request import Request
from .rounds import TITLES, Outcome, Round, Rounds, Trial, investigate
from .scheduler import Job, Scheduler

HostChecks = Callable[[list[str]], dict[str, dict[str, Any]]]

_PAIRS = ("pair", "retry")
_PARTNERS = 3
"""Proven nodes to borrow: one partner, and a good pair to settle the blame if the two fail."""


def validate(request: Request, host_checks: HostChecks, say: Callable[[str], None]) -> dict[str, Any]:
    """Test the nodes in `request.test`, leave them as the evidence says, and return the verdict."""
    began = time.time()
    run = _Run(request, say)
    with _exit_on_signals():
        run.execute(host_checks)
    document = verdict.build(request, run.record, began)
    (request.folder / "verdict.json").write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    (request.folder / "report.html").write_text(render(document), encoding="utf-8")
    return document


@contextlib.contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Let `finally` blocks hand the nodes back when the run is told to stop."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Run:
    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        self.record = verdict.Record()
        self._request = request
        self._scheduler = Scheduler(request.settings)
        self._say = say
        self._groups = request.settings.groups
        self._outcomes = self.record.outcomes
        self._unhealthy: list[str] = []

    def execute(self, host_checks: HostChecks) -> None:
        for name, why in self._request.broken.items():
            self._outcomes[name] = Outcome("bad", f"Failed set-up: {why}")
        asked = set(self._request.test)
        wanted = self._undecided(
            name for members in self._request.members.values() for name in members if name in asked
        )
        try:
            custody.release_stale_reservation(self._say)
            if wanted:
                self._test(wanted, host_checks)
        except (slurm.SlurmError, OSError) as error:
            self.record.errors.append(f"The gate could not finish: {error}")
        finally:
            try:
                # A node that is not set up is held for that already.
                judged = {
                    name: each for name, each in self._outcomes.items() if name not in self._request.broken
                }
                pairs = [r.trial.nodes for r in self.record.results if r.kind in _PAIRS and r.trial.failed]
                self.record.spared = custody.hand_back(judged, self._unhealthy, pairs)
            except slurm.SlurmError as error:
                self.record.errors.append(
                    f"The gate could not set the nodes' states; `oci-slurm validate` tries again. {error}"
                )

    def _undecided(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._outcomes]

    def _test(self, wanted: list[str], host_checks: HostChecks) -> None:
        self._set_aside(wanted)
        self._check_hosts(self._undecided(wanted), host_checks)
        custody.hand_back({name: self._outcomes[name] for name in self._unhealthy}, self._unhealthy)
        # Host checks take a while, in which an admin may have drained a node.
        states = self._set_aside(self._undecided(wanted))
        left, entrants = set(self._undecided(wanted)), {}
        for name, members in self._request.members.items():
            if testing := [node for node in members if node in left]:
                entrants[name] = Entrants(testing, self._partners(name, testing, states))
        states = custody.take(self._request, list(entrants.values()), self._say)
        plans = {}
        for name, (testing, partners) in entrants.items():
            ready, group = free(testing, states), self._groups[name]
            for node in set(testing) - set(ready):
                self._outcomes[node] = self._not_ready(states.get(node))
            if not group.gpus:
                self._outcomes.update(dict.fromkeys(ready, Outcome("passed", "Passed the host checks.")))
            elif ready:
                is_alone = not free(partners, states) and self._may_pass_alone(ready)
                together = group.rdma and len(self._request.members[name]) > 1 and not is_alone
                plans[name] = investigate(ready, free(partners, states), together=together)
        self._play(plans)

    def _set_aside(self, names: list[str]) -> dict[str, slurm.NodeState]:
        """Give an outcome to the nodes that the gate cannot or must not take. Returns all nodes' states."""
        held = {name: held_by_others(node) for name, node in lifecycles.reconcile().nodes.items()}
        states = slurm.nodes()
        reserved = reserved_by_others(states)
        for name in names:
            node = states.get(name)
            if node is None:
                self._outcomes[name] = Outcome(
                    "bad", "Slurm does not know the node: slurmd never registered."
                )
            elif "INVALID_REG" in node.states:
                self._outcomes[name] = Outcome("bad", f"Slurm rejects what the node reports: {node.reason}")
            elif held.get(name):
                why = f'Not tested: it is out of service with the reason "{held[name]}".'
                self._outcomes[name] = Outcome("untested", why)
                self.record.withheld.add(name)
            elif name in reserved:
                self._outcomes[name] = Outcome(
                    "untested", f"{jobs.COULD_NOT_GET}: it is in another reservation."
                )
            elif node.busy and not self._request.waits_for_jobs:
                why = f"{jobs.COULD_NOT_GET}: it is running a job. Name it to `validate` to wait for that."
                self._outcomes[name] = Outcome("untested", why)
        return states

    def _check_hosts(self, names: list[str], host_checks: HostChecks) -> None:
        if not names:
            return
        self._say(f"Host checks on {counted(len(names), 'node')}")
        reports = self.record.hosts = host_checks(names)
        if mended := [name for name in names if reports.get(name, {}).get("needsTest")]:
            with lifecycles.editing() as current:
                current.apply(mended, lifecycle.repaired)
        kill_failed = {name for name, node in lifecycles.read().nodes.items() if node.has_failed_kill}
        for name in names:
            findings = reports.get(name, {}).get("findings") or [
                {"check": "host", "status": "fail", "detail": "the checks gave no result"}
            ]
            failures = [f"{f['check']}: {f['detail']}" for f in findings if f["status"] not in ("ok", "warn")]
            if name in kill_failed:
                failures = [*lifecycle.failed_kill(reports.get(name, {}).get("unkillable", [])), *failures]
            if failures:
                self._outcomes[name] = Outcome("bad", f"Failed host check {'; '.join(failures)}")
                self._unhealthy.append(name)
                self._say(f"  {name}: {self._outcomes[name].reason}")

    def _partners(self, group: str, testing: list[str], states: Mapping[str, slurm.NodeState]) -> list[str]:
        if not (self._groups[group].rdma and self._groups[group].gpus):
            return []
        proven = {name for name, node in lifecycles.read().nodes.items() if node.has_current_pass}
        proven -= {*testing, *self._outcomes, *reserved_by_others(states)}
        nodes = [states[name] for name in self._request.members[group] if name in proven and name in states]
        nodes = [node for node in nodes if usable(node)]
        idle = [node.name for node in nodes if not node.busy]
        # One busy node is enough to wait for, and the rest of the cluster goes on taking jobs.
        waits = not idle and len(testing) == 1 and not self._may_pass_alone(testing)
        return [node.name for node in nodes[:1]] if waits else idle[:_PARTNERS]

    def _may_pass_alone(self, names: list[str]) -> bool:
        return len(names) == 1 and names[0] in self._request.may_pass_alone

    def _not_ready(self, node: slurm.NodeState | None) -> Outcome:
        if node is None or not node.responding:
            return Outcome("bad", "The host is up, but its slurmd does not answer the controller.")
        if node.drained:
            return Outcome(
                "untested", f'{jobs.COULD_NOT_GET}: it was drained with the reason "{node.reason}".'
            )
        wait = self._request.settings.queue_wait
        return Outcome("untested", f"{jobs.COULD_NOT_GET}: a job was still running on it after {wait} s.")

    def _play(self, plans: dict[str, Rounds]) -> None:
        """Step every group's rounds side by side."""
        rounds = {name: next(plan) for name, plan in plans.items()}
        number = 0
        while rounds:
            number += 1
            trials = self._run_round(number, rounds)
            for name in list(rounds):
                try:
                    rounds[name] = plans[name].send(trials[name])
                except StopIteration as finished:
                    self._outcomes.update(finished.value)
                    del rounds[name]

    def _run_round(self, number: int, rounds: Mapping[str, Round]) -> dict[str, list[Trial]]:
        """A pair that passes runs again as a ring. NCCL's own choice for two needs half of their NICs."""
        results, rings = self._run_jobs(number, rounds), {}
        for name, (kind, _) in rounds.items():
            teams = [result.trial.nodes for result in results if result.group == name and result.trial.passed]
            if teams and kind in _PAIRS and jobs.ring_floor(self._groups[name]) is not None:
                rings[name] = Round("ring", teams)
        trials = {result.trial.nodes: result.trial for result in results}
        for ring in self._run_jobs(number, rings) if rings else ():
            if not ring.trial.passed:
                trial = trials[ring.trial.nodes]
                trial.started, trial.reasons = (
                    ring.trial.started,
                    [f"As a ring: {r}" for r in ring.trial.reasons],
                )
        return {name: [result.trial for result in results if result.group == name] for name in rounds}

    def _run_jobs(self, number: int, rounds: Mapping[str, Round]) -> list[jobs.Result]:
        states = slurm.nodes()
        planned = []
        for name, (kind, teams) in rounds.items():
            self._say(f"Round {number}, {name}: {TITLES[kind]} ({counted(len(teams), 'job')})")
            group, is_ring = self._groups[name], kind == "ring"
            for team in teams:
                label = f"{number}-{kind}-{name if kind == 'all' else '+'.join(team)}"
                log = self._request.folder / f"{label}.log"
                cpus = min((states[node].cpus for node in team if node in states), default=0)
                arguments = jobs.arguments(group.gpu_memory_gb, is_ring)
                job = Job(label, name, team, group.gpus, cpus, arguments, log, is_ring)
                lost = [node for node in team if not usable(states.get(node))]
                if lost:
                    job.never_started = True
                    log.write_text(f"{', '.join(lost)} left service during the test\n", encoding="utf-8")
                planned.append(job)
        self._scheduler.run([job for job in planned if not job.never_started])
        results = []
        for job in planned:
            name = job.partition
            assessed = jobs.assess(job, self._groups[name], self._request.settings.time_limit)
            results.append(jobs.Result(name, number, rounds[name].kind, job, *assessed))
        self.record.results += results
        for name in rounds:
            self._report_round(name, [result.trial for result in results if result.group == name])
        return results

    def _report_round(self, group: str, trials: list[Trial]) -> None:
        passed = [trial for trial in trials if trial.passed]
        if passed:
            slowest = speed_text(min(t.busbw or 0 for t in passed), any(t.simulated for t in passed))
            at = "the slowest at" if len(passed) > 1 else "at"
            self._say(f"  {group}: {len(passed)} of {len(trials)} passed, {at} {slowest}")
        for trial in [trial for trial in trials if not trial.passed][:10]:
            self._say(f"  {listed(trial.nodes)}: {trial.reasons[0]}")
