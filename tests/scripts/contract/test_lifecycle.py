"""Seeded sequences of everything that can happen to a node, with the rules checked after each event."""

import random

import pytest

from oci_slurm.scripts.contract import lifecycle
from oci_slurm.scripts.contract.lifecycle import UNTESTED, Conditions, Hold, Kind, Lifecycle, Owner, Seen

OPEN = Seen(False, False, "")
COMMANDS = (Owner.REMOVAL, Owner.REPLACE, Owner.PATCH)


class World:
    """One node, as the bastion records it, as Slurm has it, and as it really is."""

    def __init__(self, seed):
        self.random, self.now, self.requires_pass = random.Random(seed), 0, True
        self.node, self.seen = lifecycle.new_host(None, "a/1", 0), Seen(True, False, UNTESTED)
        # The truth, which is kept without the code under test.
        self.really = {"instance": "a", "volume": 1, "settings": "", "repairs": 0}
        self.passed_as, self.admins_reason, self.is_reserved = [], "", False
        self.is_set_up, self.is_known_sick, self.taken_by = False, False, {}

    def edit(self, event=lambda node: node, may_lift=(), may_die=True):
        """As engine/lifecycles.py does. The process may die after it has stored the result."""
        self.now += 1
        seen = lifecycle.observed(self.node, self.seen, self.requires_pass, self.now)
        self.node = event(seen)
        assert seen.holds.keys() - self.node.holds.keys() <= set(may_lift), "lifted by another owner"
        if may_die and self.random.random() < 0.1:
            return
        reason = lifecycle.correction(self.node, self.seen, self.requires_pass)
        if reason is not None:
            self.seen = Seen(bool(reason), self.seen.down, reason or self.seen.reason * self.seen.down)
        assert lifecycle.correction(self.node, self.seen, self.requires_pass) is None
        self.check()

    def check(self):
        if self.admins_reason:
            assert self.seen.drained and self.seen.reason.startswith(self.admins_reason)
        if not self.seen.drained and not self.is_reserved:
            assert not self.node.holds
            assert self.is_set_up and not self.taken_by and not self.is_known_sick
            assert not self.requires_pass or self.really in self.passed_as

    def a_minute_passes(self):
        self.edit(may_die=False)

    def admin_drains(self):
        self.admins_reason = self.random.choice(["loose cable", "Low RealMemory", "Kill task failed twice"])
        self.seen = Seen(True, self.seen.down, self.admins_reason)

    def slurm_cannot_kill_a_job(self):
        """It has tried for ten minutes."""
        self.a_minute_passes()
        job = self.random.choice(["", " (JobId=7 StepId=batch)"])
        self.seen = Seen(True, self.seen.down, f"Kill task failed{job}")
        self.a_minute_passes()
        assert self.seen.drained and Owner.HEALTH in self.node.holds

    def admin_sets_it_down(self):
        self.admins_reason = "bad memory"
        self.seen = Seen(self.seen.drained, True, self.admins_reason)
        self.a_minute_passes()

    def admin_resumes(self):
        # A report that the bastion has not read yet is lost. The node's next check makes it again.
        self.is_known_sick &= Owner.HEALTH in self.node.holds
        self.admins_reason, self.seen = "", OPEN

    def goes_silent(self):
        note = "Not responding"
        self.seen = Seen(
            self.seen.drained, True, f"{self.seen.reason} : {note}" if self.seen.reason else note
        )

    def answers_again(self):
        self.seen = Seen(True, False, self.seen.reason) if self.seen.drained else OPEN

    def health_check(self, failures=None):
        failures = self.random.choice([[], ["xid: 79"], ["link: down"]]) if failures is None else failures
        before = self.seen
        if reason := lifecycle.health_report(self.seen, failures):
            self.seen = Seen(True, self.seen.down, reason)
        assert self.seen.drained >= before.drained, "a node resumed itself"
        assert self.seen.drained or self.seen.down or not failures
        self.is_known_sick = bool(failures) and self.is_known_sick
        if reason and failures:
            self.a_minute_passes()
            self.is_known_sick = True

    def stage_fails(self):
        self.is_set_up = False
        self.edit(lambda node: lifecycle.hold(node, Owner.SETUP, "storage: failed", self.now))

    def set_up_ends(self):
        self.is_set_up = True
        self.edit(lambda node: lifecycle.lift(node, Owner.SETUP), [Owner.SETUP])

    def nccl_is_edited(self):
        settings = self.really["settings"] = self.random.choice(["", "tree", "ring"])
        self.edit(lambda node: lifecycle.configured(node, settings), [Owner.GATE])

    def validation_is_switched(self):
        self.a_minute_passes()
        self.requires_pass = not self.requires_pass or self.is_reserved
        self.a_minute_passes()

    def command_takes_it(self):
        owner, kind = self.random.choice(COMMANDS), self.random.choice([Kind.WAITING, Kind.PENDING])
        kind = self.taken_by[owner] = Kind.WAITING if owner is Owner.PATCH else kind
        self.edit(lambda node: lifecycle.hold(node, owner, "waiting", self.now, kind))

    def command_lets_go(self, owner=None):
        owner = owner or self.random.choice(COMMANDS)
        self.taken_by.pop(owner, None)
        self.edit(lambda node: lifecycle.lift(node, owner), [owner])

    def is_patched(self):
        self.really["repairs"] += 1
        self.edit(lifecycle.repaired)

    def is_reimaged_or_replaced(self):
        self.a_minute_passes()
        instance = self.random.choice([self.really["instance"], f"i{self.now}"])
        self.admins_reason *= instance == self.really["instance"]
        self.really = {"instance": instance, "volume": self.now, "settings": "", "repairs": 0}
        self.is_set_up, self.is_known_sick, self.is_reserved, self.taken_by = False, False, False, {}
        self.node = lifecycle.new_host(self.node, f"{instance}/{self.now}", self.now)
        self.seen = Seen(True, False, UNTESTED)
        self.a_minute_passes()

    def trial_starts(self):
        if self.requires_pass:
            self.is_reserved, self.is_known_sick = True, False
            self.edit(lambda node: lifecycle.trial(lifecycle.lift(node, Owner.HEALTH), True), [Owner.HEALTH])

    def trial_ends(self, passes=None):
        if not self.is_reserved:
            return
        if self.random.random() < 0.5 if passes is None else passes:
            self.passed_as.append(dict(self.really))
            self.edit(
                lambda node: lifecycle.trial(lifecycle.passed(node, self.now), False), [Owner.GATE], False
            )
        else:
            is_to_blame = self.random.random() < 0.5
            self.passed_as = [each for each in self.passed_as if each != self.really and not is_to_blame]
            self.edit(
                lambda node: lifecycle.trial(lifecycle.failed(node, "slow", self.now, is_to_blame), False),
                (),
                False,
            )
        self.is_reserved = False
        self.check()

    def process_is_found_dead(self):
        self.taken_by = {owner: kind for owner, kind in self.taken_by.items() if kind is Kind.PENDING}
        self.edit(lifecycle.orphaned, COMMANDS, may_die=False)
        self.is_reserved = False
        self.check()


EVENTS = [name for name in vars(World) if not name.startswith("_") and name not in ("edit", "check")]


@pytest.mark.parametrize("seeds", [range(start, start + 200) for start in range(0, 1000, 200)], ids=str)
def test_a_node_takes_jobs_only_with_no_hold_and_a_current_pass_and_every_hold_gets_lifted(seeds):
    times_open = 0
    for seed in seeds:
        world, events = World(seed), []
        try:
            for _ in range(60):
                events.append(world.random.choice(EVENTS))
                getattr(world, events[-1])()
                # Most sequences would otherwise never get the node into service.
                if world.random.random() < 0.1:
                    events.append("every owner acts")
                    every_owner_acts(world)
                times_open += not world.seen.drained
            every_owner_acts(world)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {', '.join(events)}") from error
    assert times_open > 1000


def every_owner_acts(world):
    """Each does only its own work, and only an admin who has drained the node resumes it."""
    world.process_is_found_dead()
    world.answers_again()
    world.set_up_ends()
    for owner in list(world.taken_by):
        world.command_lets_go(owner)
    world.trial_starts()
    world.trial_ends(passes=True)
    if world.admins_reason or (not world.requires_pass and Owner.GATE in world.node.holds):
        world.admin_resumes()
    world.a_minute_passes()
    world.health_check([])
    world.a_minute_passes()
    assert (world.node.holds, world.seen.drained) == ({}, False)


PASSED = lifecycle.passed(Lifecycle(Conditions("a/1", settings="ring")), 1)


def test_reverting_nccl_settings_that_failed_brings_the_node_back_without_a_test():
    broken = lifecycle.failed(lifecycle.configured(PASSED, "no-rdma"), "slow", 2, is_to_blame=False)
    assert lifecycle.drain_reason(broken, True) == "oci-slurm nccl: slow"
    assert lifecycle.configured(broken, "ring") == PASSED


def test_editing_and_reverting_nccl_settings_does_not_bring_back_a_node_that_was_bad_before():
    bad = lifecycle.failed(PASSED, "slow", 2)
    again = lifecycle.failed(lifecycle.configured(bad, "tree"), "slow", 3)
    assert lifecycle.drain_reason(lifecycle.configured(again, "ring"), True) == "oci-slurm nccl: slow"


def test_a_node_that_is_to_blame_under_new_settings_is_tested_again_after_the_revert():
    bad = lifecycle.failed(lifecycle.configured(PASSED, "tree"), "wrong values", 2)
    assert lifecycle.drain_reason(lifecycle.configured(bad, "ring"), True) == UNTESTED


def test_reverting_settings_that_passed_makes_the_earlier_pass_current_again():
    assert lifecycle.configured(
        lifecycle.passed(lifecycle.configured(PASSED, "tree"), 2), "ring"
    ).has_current_pass


def test_a_node_that_was_let_in_with_validation_off_has_no_pass():
    node = Lifecycle(Conditions("a/1"))
    assert [lifecycle.drain_reason(node, required) for required in (False, True)] == ["", UNTESTED]


@pytest.mark.parametrize(
    ("kind", "hours", "is_trouble"),
    [(Kind.WAITING, 99, False), (Kind.PENDING, 1, False), (Kind.PENDING, 3, True), (Kind.FAULT, 0, True)],
)
def test_admins_hear_of_faults_and_of_a_node_that_pulumi_has_left_empty(kind, hours, is_trouble):
    node = Lifecycle(Conditions("a/1"), {Owner.REMOVAL: Hold("empty", 0, kind)})
    seen = Seen(True, False, lifecycle.drain_reason(node, True))
    assert lifecycle.trouble(node, seen, hours * 3600) == "oci-slurm leaving: empty" * is_trouble
