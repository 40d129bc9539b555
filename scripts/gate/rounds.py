"""Which jobs to run on one node group, and whom their results blame. Pure: the caller runs the jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .judge import speed_text

PEER_SHARE = 0.85
"""A job slower than this share of its peers' bandwidth is well below them."""
TITLES = {
    "single": "each node alone",
    "pair": "pairs",
    "retry": "with other partners",
    "ring": "the same as rings, through every NIC",
    "all": "all together",
}
_RETRY_ROUNDS = 3

Team = tuple[str, ...]


@dataclass
class Trial:
    """One job's result."""

    nodes: Team
    started: bool = True
    reasons: list[str] = field(default_factory=list)
    """Why it failed, or why it did not start."""
    busbw: float | None = None
    floor: float | None = None
    wrong_values: bool = False
    simulated: bool = False
    lag: str = ""
    """How it compares with its peers, if it is over its floor yet well below them."""

    @property
    def passed(self) -> bool:
        return self.started and not self.reasons

    @property
    def failed(self) -> bool:
        return self.started and bool(self.reasons)


class Round(NamedTuple):
    kind: str
    teams: list[Team]


class Outcome(NamedTuple):
    status: str
    reason: str
    warning: str = ""


Rounds = Generator[Round, list[Trial], dict[str, Outcome]]


def investigate(nodes: Sequence[str], partners: Sequence[str], *, together: bool) -> Rounds:
    """Yields each round, is sent its trials, and returns an outcome for each node that took part.

    `partners` passed earlier, so they skip the single-node round. Without `together` that is the only round.
    """
    singles = yield Round("single", [(node,) for node in nodes])
    _compare(singles, {})
    outcomes = _blame_singles(singles)
    sound = [node for node in nodes if outcomes[node].status == "passed"]
    if not together or not sound:
        return outcomes
    if len(sound) + len(partners) == 1:
        outcomes[sound[0]] = Outcome(
            "untested", "Passed alone, but no partner was free and sound to test RDMA."
        )
        return outcomes

    evidence = _Evidence(_interleave(sound, partners))
    evidence.add((yield Round("pair", _pairs(evidence.nodes))))
    for attempt in range(_RETRY_ROUNDS):
        # When two pairings of many nodes have all failed, a third will teach nothing.
        hopeless = attempt and not evidence.good and len(evidence.nodes) > 4
        teams = [] if hopeless else evidence.retries()
        if not teams:
            break
        evidence.add((yield Round("retry", teams)))
    for node, outcome in evidence.outcomes().items():
        alone = outcomes[node].warning if node in outcomes else ""
        outcomes[node] = outcome._replace(warning=outcome.warning or alone)

    cleared = tuple(node for node in (*partners, *sound) if outcomes[node].status == "passed")
    if len(cleared) > 1 and frozenset(cleared) not in evidence.passed_teams():
        (whole,) = yield Round("all", [cleared])
        if not whole.passed:
            outcomes.update(dict.fromkeys(cleared, _blame_whole(whole)))
    return outcomes


def _interleave(nodes: Sequence[str], partners: Sequence[str]) -> list[str]:
    """So that a new node meets a proven one first."""
    mixed = [node for pair in zip(nodes, partners) for node in pair]
    return [*mixed, *nodes[len(partners) :], *partners[len(nodes) :]]


def _pairs(nodes: Sequence[str]) -> list[Team]:
    teams: list[Team] = list(zip(nodes[::2], nodes[1::2]))
    if len(nodes) % 2:
        teams[-1] += (nodes[-1],)
    return teams


def _compare(trials: list[Trial], usual: dict[int, float]) -> None:
    """Mark the trials that lag those of the same width. `usual` carries each width's norm between rounds."""
    by_width = defaultdict(list)
    for trial in trials:
        if trial.passed and trial.busbw is not None:
            by_width[len(trial.nodes)].append((trial.busbw, trial))
    for width, measured in by_width.items():
        # The upper quartile: a quarter of the nodes can slow half of the pairs, and so the median.
        quartile = sorted(busbw for busbw, _ in measured)[len(measured) * 3 // 4]
        norm = usual[width] = max(quartile, usual.get(width, 0))
        for busbw, trial in measured:
            if busbw < norm * PEER_SHARE:
                speed = speed_text(busbw, trial.simulated)
                lag = f"Bus bandwidth is {speed}, well below its peers' {norm:.2f}."
                if trial.floor is None:
                    trial.reasons.append(lag)
                else:
                    trial.lag = lag


def _blame_singles(trials: list[Trial]) -> dict[str, Outcome]:
    ran = [trial for trial in trials if trial.started]
    common = len(ran) > 1 and all(trial.failed for trial in ran)
    outcomes = {}
    for trial in trials:
        if trial.passed:
            outcome = Outcome("passed", "Passed alone.", trial.lag)
        elif not trial.started:
            outcome = Outcome("untested", trial.reasons[0])
        elif common and not trial.wrong_values:
            outcome = Outcome(
                "suspect",
                f"Every node failed alone, so suspect the set-up or the floor. {trial.reasons[0]}",
            )
        else:
            outcome = Outcome("bad", f"Failed alone. {trial.reasons[0]}")
        outcomes[trial.nodes[0]] = outcome
    return outcomes


def _blame_whole(trial: Trial) -> Outcome:
    if not trial.started:
        return Outcome("untested", trial.reasons[0])
    return Outcome(
        "suspect",
        f"Each passed with a partner but all {len(trial.nodes)} failed together, so no one node can be "
        f"blamed: look at the fabric between them. {trial.reasons[0]}",
    )


class _Evidence:
    """The multi-node trials so far."""

    def __init__(self, nodes: list[str]) -> None:
        self.nodes = nodes
        self.good: set[str] = set()
        """Nodes that have run at full speed with another."""
        self._trials: dict[str, list[Trial]] = {node: [] for node in nodes}
        self._tried: set[frozenset[str]] = set()
        self._usual: dict[int, float] = {}

    def add(self, trials: list[Trial]) -> None:
        _compare(trials, self._usual)
        for trial in trials:
            self._tried.add(frozenset(trial.nodes))
            for node in trial.nodes:
                self._trials[node].append(trial)
            if trial.passed and not trial.lag:
                self.good.update(trial.nodes)

    def passed_teams(self) -> set[frozenset[str]]:
        return {
            frozenset(trial.nodes) for trials in self._trials.values() for trial in trials if trial.passed
        }

    def retries(self) -> list[Team]:
        """Disjoint pairs that never ran before: each doubtful node with a good one, if there is any."""
        doubtful = [node for node in self.nodes if node not in self.good and not self._cornered(node)]
        free = [node for node in self.nodes if node in self.good] or list(doubtful)
        teams: list[Team] = []
        taken: set[str] = set()
        for node in doubtful:
            if node in taken:
                continue
            for other in free:
                if other != node and other not in taken and frozenset((node, other)) not in self._tried:
                    teams.append((node, other))
                    taken.update((node, other))
                    break
        return teams

    def outcomes(self) -> dict[str, Outcome]:
        guilty = {}
        for node in self.nodes:
            failures = [trial for trial in self._with_good(node) if trial.failed]
            if failures and self._cornered(node):
                others = ", ".join(other for other in failures[-1].nodes if other != node)
                guilty[node] = Outcome("bad", f"Failed with known-good {others}. {failures[-1].reasons[0]}")
        return {node: guilty.get(node) or self._not_guilty(node, guilty) for node in self.nodes}

    def _with_good(self, node: str) -> list[Trial]:
        return [
            trial for trial in self._trials[node] if trial.started and set(trial.nodes) - self.good <= {node}
        ]

    def _cornered(self, node: str) -> bool:
        """It never ran well in two tries or more, one of them with good nodes only."""
        tries = sum(trial.started for trial in self._trials[node])
        return node not in self.good and tries > 1 and bool(self._with_good(node))

    def _not_guilty(self, node: str, guilty: dict[str, Outcome]) -> Outcome:
        trials = self._trials[node]
        passes = [trial for trial in trials if trial.passed]
        for trial in trials:
            if not trial.failed or any(member in guilty for member in trial.nodes):
                continue
            # A later pass does not undo a failure that no guilty node explains.
            if self.good.issuperset(trial.nodes):
                return Outcome(
                    "suspect",
                    f"{' + '.join(trial.nodes)} failed together yet each passed with another node, so the "
                    f"fault comes and goes or lies between them. {trial.reasons[0]}",
                )
            if node not in self.good:
                return Outcome("suspect", f"{self._why_unclear()} {trial.reasons[0]}")
        if passes:
            lag = "" if node in self.good else passes[-1].lag
            return Outcome("passed", "Passed with other nodes.", lag)
        if not trials[-1].started:
            return Outcome("untested", trials[-1].reasons[0])
        return Outcome("untested", "It ran only with a bad node, and no good partner was left.")

    def _why_unclear(self) -> str:
        if len(self.nodes) == 2:
            return "The pair failed, and with only two nodes tested there is no telling which is at fault."
        if not self.good:
            return "Every pair failed, which points to the fabric, the set-up or the floor, not a host."
        return "Failed with a partner, and too few good nodes were left to tell which is at fault."
