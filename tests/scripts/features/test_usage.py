"""The ledger of GPU-hours against timelines that the tests know, and each user's share."""

import csv
import io
from dataclasses import astuple, replace

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from oci_slurm.cli import usage
from oci_slurm.scripts.contract import lifecycle
from oci_slurm.scripts.contract.lifecycle import Conditions, Kind, Lifecycle, Owner
from oci_slurm.scripts.contract.monitoring import Billed
from oci_slurm.scripts.contract.results import GpuHours, Usage, UserUsage
from oci_slurm.scripts.features.monitoring import costs, hours, ledger, runs
from oci_slurm.scripts.features.monitoring.hours import Run, Span
from oci_slurm.scripts.slurm import NodeState

QUICK = settings(derandomize=True, max_examples=100, database=None)
HOUR, START = 3600, 1_900_000_000


def test_a_job_across_groups_is_priced_by_its_nodes_and_no_price_is_not_zero():
    listed = (
        "1|1|ada|vision|COMPLETED|0|3600|3600|cpu=256,gres/gpu=32,node=4|a-1-[0-2],gpu-7\n"
        "2|2|ada|vision|CANCELLED by 0|0|1800|1800|cpu=4,node=1|new-0\n"
        "3|3|ada|vision|PENDING|Unknown|Unknown|0||None assigned\n"
        "4|4_1|bo|users|RUNNING|0|Unknown|7200|cpu=1,gres/gpu=1|new-0\n"
        "5|5|bo|users|NODE_FAIL|0|7200|7200|cpu=1,gres/gpu=1|gpu-0\n"
    )
    assert costs.by_user(runs.parse(listed, 7200), {"a-1": 10, "gpu": 3, "new": None}) == [
        UserUsage("ada", "vision", 32, 258, 24 * 10 + 8 * 3),
        UserUsage("bo", "users", 4, 4, None),
    ]


class Timeline:
    """Drives the real ledger, a look every five minutes. Times are hours."""

    def __init__(self):
        self.at, self.boot, self.members, self.answering = 0, "first", {}, set()
        self.wait(0.25)

    def instance(self, name, node="gpu-0", launched=None):
        return Billed(name, node, "gpu", name, 8, START + HOUR * (self.at if launched is None else launched))

    def book(self):
        return ledger.editing(START + self.at * HOUR)

    def answers(self, instances):
        return [each.instance in self.answering for each in instances]

    def wait(self, span):
        for _ in range(round(span * 12)):
            with self.book() as book:
                book.add(self.members)
                book.note({e.instance: why for e, why in self.members.items()}, self.answers, self.boot)
            self.at = round(self.at * 12 + 1) / 12

    def add_up(self, *jobs, since=0):
        held = [Run(nodes, gpus, START + a * HOUR, START + b * HOUR) for nodes, gpus, a, b in jobs]
        with self.book() as book:
            spans = [span for _, span in book.spans(START + since * HOUR, START + self.at * HOUR)]
        total, why = hours.add_up(spans, held)
        return [round(each, 3) for each in astuple(total)], {key: round(why[key], 3) for key in why}


@pytest.fixture
def line(volume):
    return Timeline()


def test_the_hours_add_up_across_a_launch_a_repair_a_restart_and_a_removal(line):
    line.at = 1
    node = line.instance("a", launched=0.5)
    for reason, span in (
        (hours.SETTING_UP, 0.5),
        (hours.IN_SERVICE, 2.5),
        (hours.FAULT, 1),
        ("", 1 + 1 / 12),
    ):
        line.members = {node: reason}
        line.wait(span)
    line.at, line.boot = 7, "second"
    line.wait(1)
    line.members, line.answering = {}, {"a"}
    line.wait(0.5 + 1 / 12)
    line.answering = set()
    line.wait(3)
    # One job goes on for half an hour of the repair, and one through the restart.
    total, why = line.add_up((("gpu-0",), 8, 2, 4.5), (("gpu-0",), 2, 5.5, 7.5))
    assert total == [64, 24, 4 + 7 + 7, 22]
    assert why == {hours.SETTING_UP: 8, hours.FAULT: 4, hours.NO_CONTROLLER: 6, hours.LEAVING: 4}
    assert line.add_up(since=7)[0] == [12, 0, 8, 4]


def test_a_dead_node_bills_until_its_successor_is_launched(line):
    line.members = {line.instance("a"): hours.SILENT}
    line.wait(3)
    line.members = {line.instance("b", launched=line.at - 0.5): hours.IN_SERVICE}
    line.wait(1)
    assert line.add_up() == ([32, 0, 8, 24], {hours.SILENT: 20, hours.SETTING_UP: 4})


def test_a_terminated_node_stops_billing_though_the_records_still_list_it(line):
    line.members = {(node := line.instance("a")): hours.IN_SERVICE}
    line.wait(1)
    with line.book() as book:
        book.confirm([replace(node, ended=START + line.at * HOUR)])
    line.wait(2)
    assert line.add_up()[0] == [8, 0, 8, 0]


def test_a_node_that_a_failed_up_launched_counts_from_its_launch(line):
    line.wait(2)
    with line.book() as book:
        book.confirm([line.instance("a", launched=0.25)])
    line.answering = {"a"}
    line.wait(1)
    assert line.add_up() == ([24, 0, 0, 24], {hours.SETTING_UP: 24})


def test_the_nodes_of_a_destroyed_stack_do_not_bill_until_its_volume_is_adopted(line):
    nodes = [line.instance("gone"), line.instance("rebooting", "gpu-1")]
    line.members = dict.fromkeys(nodes, hours.IN_SERVICE)
    line.wait(1 + 1 / 12)
    line.at, line.boot = 10.25, "second"
    with line.book() as book:
        book.end_the_silent(line.answers)
    line.wait(1)
    assert line.add_up()[0][0] == 16
    with line.book() as book:
        book.confirm(nodes[1:])
    assert line.add_up()[0][0] == 8 + 8 * 11


def test_a_node_from_before_the_ledger_counts_from_its_start(line):
    line.members = {line.instance("a", launched=-1000): hours.IN_SERVICE}
    line.wait(0.75)
    assert line.add_up(since=-2000)[0][0] == 8


@QUICK
@given(
    st.lists(st.lists(st.tuples(st.sampled_from(["", "a", "b"]), st.integers(0, 8)), max_size=12), max_size=4)
)
def test_the_parts_are_those_of_an_hour_by_hour_count(nodes):
    spans, jobs, expected = [], [], [0, 0, 0, 0]
    for node, own in enumerate(nodes):
        for at, (reason, held) in enumerate(own):
            spans.append(Span(str(node), 8, at * HOUR, (at + 1) * HOUR, reason))
            jobs.append(Run((str(node),), held, at * HOUR, (at + 1) * HOUR))
            for part, count in ((0, 8), (1, held), (3 if reason else 2, 8 - held)):
                expected[part] += count
    jobs.append(Run(("gone",), 8, 0, HOUR))
    assert astuple(hours.add_up(reversed(spans), jobs)[0]) == pytest.approx(expected)


def test_gpus_whose_cpus_a_job_took_are_not_idle_unless_another_job_holds_them():
    spans = [Span("a", 8, 0, 4 * HOUR, ""), Span("a", 8, 4 * HOUR, 5 * HOUR, hours.BY_ADMIN)]
    jobs = [Run(("a",), 1, HOUR, 5 * HOUR, blocked=6), Run(("a",), 4, 2 * HOUR, 3 * HOUR)]
    total, why = hours.add_up(spans, jobs)
    assert (astuple(total), why) == ((40, 8, 10, 22), {hours.BLOCKED: 15, hours.BY_ADMIN: 7})


@pytest.mark.parametrize("text", ["0001-01-01", "1798761600", "yesterday", "2026-13-01"])
def test_a_date_that_is_none_is_refused(text):
    with pytest.raises(typer.BadParameter, match="write it like"):
        usage.usage(since=text)


@pytest.mark.parametrize("owner", Owner)
def test_every_hold_has_a_reason(owner):
    node = lifecycle.hold(Lifecycle(Conditions("a")), owner, "x", 0, Kind.PENDING)
    assert hours.why_unavailable(node, NodeState("a", frozenset({"IDLE"}), ""), False)


@pytest.mark.parametrize(
    ("states", "is_spare", "reason"),
    [
        ("MIXED", False, hours.IN_SERVICE),
        ("IDLE", True, hours.SPARE),
        ("IDLE+NOT_RESPONDING", False, hours.SILENT),
        ("IDLE+DRAIN", False, hours.SETTING_UP),
    ],
)
def test_the_reason_of_a_node_without_a_hold(states, is_spare, reason):
    state = NodeState("a", frozenset(states.split("+")), "")
    assert hours.why_unavailable(Lifecycle(Conditions("a")), state, is_spare) == reason


@pytest.mark.parametrize("account", ["=1+1", "+a", "-a", "@a", "\t=a", " =a", 'a,"b"\n=c'])
def test_no_cell_of_the_csv_is_a_formula(account):
    used = Usage("a", "b", {}, [UserUsage("ada", account)], GpuHours(3, 1, 1, 1), {"x": 1}, 1, 0.5, None, "a")
    csv.writer(text := io.StringIO()).writerows(usage.csv_rows(used))
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    assert rows[-1]["account"].removeprefix("'") == account
    assert not [cell for row in rows for cell in row.values() if cell.lstrip().startswith(tuple("=+-@"))]
    parts = [float(row["gpu_hours"]) for row in rows if row["kind"] in ("allocated", "idle", "unavailable")]
    assert sum(parts) == float(rows[0]["gpu_hours"])
