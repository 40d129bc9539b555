"""A review as a comment for a pull request, with the dangerous lines first."""

import re
from collections.abc import Callable, Iterator, Sequence

from ..config import prices
from .cost import Size
from .diagram import diagram
from .result import INVALID, REFUSED, Result, Violation
from .text import Text, counted, dollars, host_list, text

# GitHub takes 65,536 characters, and one comment holds the reviews of several stacks.
MAX_BYTES = 20_000
_DANGERS = {
    "terminated": "Terminates {}",
    "replaced": "Replaces {}",
    "reimaged": "Reimages {}",
    "mayBeReimaged": "May reimage {}, since the encrypted image.url was set again",
    "rebooted": "Reboots {} for a new size",
    "setUpAgain": "Sets up {} again",
}


def code(value: str) -> str:
    """Stays text wherever it stands: no markup, link, mention or table cell comes of it."""
    if (
        re.fullmatch(r"[\w.,:;/+=?'\"()\[\] -]+", value, re.ASCII)
        and value == value.strip()
        and "](" not in value
    ):
        return f"`{value}`"
    return "<code>" + "".join(c if c.isalnum() or c in " ," else f"&#{ord(c)};" for c in value) + "</code>"


def markdown(result: Result) -> str:
    """Long lists are cut until it fits."""
    for most in (20, 8, 3, 1):
        comment = "\n\n".join(_parts(result, most, code)) + "\n"
        if len(comment.encode()) <= MAX_BYTES:
            return comment
    return "\n\n".join(_parts(result, 1, lambda value: code(value[:40]))) + "\n"


def _parts(result: Result, most: int, show: Callable[[str], str]) -> Iterator[str]:
    def section(title: str, lines: Sequence[Text]) -> Iterator[str]:
        items = [line.render(show) for line in lines[:most]]
        items += [f"And {len(lines) - most:,} more, which `--json` lists."] * (len(lines) > most)
        if items:
            yield "\n".join([f"**{title}**", "", *(f"- {item}" for item in items)])

    title = text("{}: ", result.stack).render(show) if result.stack else ""
    yield f"### {title}{_verdict(result)}"
    if problems := [each.message for each in result.violations if each.rule == INVALID]:
        intro = problems[0].template.removesuffix(": {}")
        yield from section(f"❌ {intro}", [Text("{}", problem.values) for problem in problems])
        return
    yield from section("❌ Fails the review", list(map(_broken, result.violations)))
    yield from section("⚠️ Disrupts", list(_disruptions(result)))
    yield from section("⚠️ Data at risk", result.data)
    yield from section("⚠️ Check", [*result.cautions, *(_broken(v, ", allowed") for v in result.allowed)])
    yield from section("Who can reach it", result.access)
    yield _table(result)
    yield from section("What runs", list(_steps(result)))
    if result.groups or result.stores:
        yield "\n".join(["```mermaid", *diagram(result), "```"])
    notes = [note.render(show) for note in [*_price_notes(result), *result.notes[:most]]]
    yield f"<sub>{' '.join(notes)}</sub>"


def _broken(violation: Violation, remark: str = "") -> Text:
    return Text(f"**{violation.rule}{remark}**: {violation.message.template}", violation.message.values)


def _verdict(result: Result) -> str:
    rules = {violation.rule for violation in result.violations}
    if rules & {INVALID, REFUSED}:
        return "cannot be deployed" if INVALID in rules else "`pulumi up` would refuse this"
    nodes = result.hosts.nodes
    told = [f"breaks {counted(len(rules), 'rule')}"] * bool(rules)
    for fate, words in (*_DANGERS.items(), ("added", "Adds {}")):
        if nodes[fate]:
            told.append(words.partition(",")[0].format(counted(len(nodes[fate]), "node")).lower())
    told += ["waits for every running job"] * bool(result.hosts.waits_for_all)
    told += [f"the bastion is {fate}" for fate in _DANGERS if fate in result.hosts.bastions.values()]
    told += [f"a login node is {fate}" for fate in _DANGERS if fate in result.hosts.login_nodes.values()]
    told += ["may drain elastic nodes"] * bool(result.hosts.elastic_drained)
    told += ["tests nodes again"] * bool(result.hosts.retested)
    told += ["moves scratch"] * bool(result.hosts.scratch_moves)
    told += ["keeps nodes spare"] * bool(result.hosts.more_spares)
    told += [f"removes {counted(len(result.hosts.leavers), 'user')}"] * bool(result.hosts.leavers)
    if told:
        return ", ".join(told)
    if result.before.nodes is None or result.cautions:
        return "needs a look"
    return "no node is disturbed" if result.changes_anything else "no resource changes"


def _disruptions(result: Result) -> Iterator[Text]:
    nodes = result.hosts.nodes
    for fate, words in _DANGERS.items():
        if nodes[fate]:
            yield text(words.format(counted(len(nodes[fate]), "node")) + ": {}.", host_list(nodes[fate]))
    if drained := nodes["drained"]:
        yield text(
            f"Drains {counted(len(drained), 'node')} first: {{}}. "
            "If jobs there outlast {}, nothing is touched.",
            host_list(drained),
            "drainTimeout",
        )
    for name in result.hosts.elastic_drained:
        yield text(
            "Elastic nodes of {} that run now may be drained too, and then changed or terminated.", name
        )
    for name in result.hosts.retested:
        yield text("The nodes of {} take no new job until they have passed the NCCL test again.", name)
    if undrained := {*nodes["terminated"], *nodes["replaced"], *nodes["reimaged"]} - set(drained):
        yield text("Nothing drains {}, so the jobs there are killed.", host_list(undrained))
    for reason in result.hosts.waits_for_all:
        yield text(
            f"This {reason[0]} {{}}, so it waits for every running job, and none starts meanwhile.", reason[1]
        )
    for server in (*result.hosts.scratch_servers, *result.hosts.scratch_moves):
        yield text(
            "{} moves from {} to another host. That waits until no process has a file open there, and "
            "suspends the running jobs for the last copy. It is refused if no host has room.",
            "/nfs/scratch",
            server,
        )
    for group in result.hosts.more_spares:
        yield text("Ordinary jobs get fewer nodes of {}, and one that needs its spares will wait.", group)
    for name in result.hosts.leavers:
        yield text(
            "The sessions of {} end, once no srun or salloc of theirs holds a job open on that host. Their "
            "running jobs go on, and their queued jobs never start.",
            name,
        )
    for group in result.hosts.dropped_groups:
        yield text("Jobs that are queued for the partition {} alone will wait until they are moved.", group)
    for name, fate in result.hosts.login_nodes.items():
        ends = " Sessions there end, once no srun or salloc holds a job open." * (fate != "added")
        yield text(f"{{}} is {'perhaps reimaged' if fate == 'mayBeReimaged' else fate}.{ends}", name)
    for name, fate in result.hosts.bastions.items():
        if fate != "added":
            goes_on = " Logins and /home stall meanwhile; batch jobs go on." * (fate != "terminated")
            goes_on += " It first waits for the jobs that srun or salloc hold open." * (
                fate in ("rebooted", "reimaged")
            )
            yield text(f"{{}} is {'perhaps reimaged' if fate == 'mayBeReimaged' else fate}.{goes_on}", name)


def _table(result: Result) -> str:
    """With elastic nodes, each figure is a range."""

    def cells(both: tuple[Size, Size], figure: str, write: Callable[[float], str], hours: int) -> list[str]:
        old, new = (getattr(size, figure) for size in both)
        shown = [
            write(value)
            if value is not None
            else "unknown" + f", over {write(size.priced * hours)}" * bool(hours and size.priced)
            for value, size in zip((old, new), both, strict=True)
        ]
        gap = None if old is None or new is None else round(round(new, 2) - round(old, 2), 2)
        return [
            *shown,
            "unknown" if gap is None else f"{'+' if gap > 0 else '-'}{write(abs(gap))}" if gap else "",
        ]

    def row(title: str, figure: str, write: Callable[[float], str], hours: int = 0) -> str:
        ends = (cells(both, figure, write, hours) for both in ((result.before, result.after), result.at_most))
        ranges = [
            least if least == most else f"{least or write(0)} to {most or write(0)}"
            for least, most in zip(*ends, strict=True)
        ]
        return f"| {title} | {' | '.join(ranges)} |"

    return "\n".join(
        [
            "| | Before | After | Change |",
            "|---|--:|--:|--:|",
            row("Nodes", "nodes", "{:,}".format),
            row("GPUs", "gpus", "{:,}".format),
            row("Per hour", "usd_per_hour", dollars, 1),
            row("Per month", "usd_per_month", dollars, prices.HOURS_PER_MONTH),
        ]
    )


def _steps(result: Result) -> Iterator[Text]:
    hosts = result.hosts
    if added := hosts.nodes["added"]:
        yield text(f"Adds {counted(len(added), 'node')}: {{}}.", host_list(added))
    if result.resources:
        told = ", ".join(f"{count:,} to {operation}" for operation, count in sorted(result.resources.items()))
        yield text(f"Cloud resources: {told}.")
    if result.others:
        yield text(
            f"Changes {counted(result.others, 'resource')} of other providers, which this does not judge."
        )
    for words, stages in (("will", hosts.will_run), ("may", hosts.may_run)):
        if stages:
            yield text(f"Stages that {words} run: {{}}.", ", ".join(stages))


def _price_notes(result: Result) -> Iterator[Text]:
    if unpriced := result.unpriced:
        yield text("No price is known for {}: give yours under {}.", ", ".join(unpriced), "review.prices")
    yield text(
        f"Estimates in USD for hosts and volumes, at {prices.HOURS_PER_MONTH} hours a month, without File "
        "Storage, backups, images, adopted or retained storage and traffic. Unless the stack gives its own, "
        f"prices are unconfirmed: {prices.SOURCE}."
    )
