"""When each instance billed, and in which state. It is kept with Slurm's state, and outlasts the metrics."""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ...contract.monitoring import Billed
from ...engine import stored
from . import database
from .hours import LEAVING, NO_CONTROLLER, SETTING_UP, Span

_SCHEMA = """
CREATE TABLE clock (began REAL, latest REAL, boot TEXT);
CREATE TABLE instances (
    instance TEXT PRIMARY KEY, node TEXT, node_group TEXT, address TEXT, gpus INTEGER,
    launched REAL, seen REAL, ended REAL, reason TEXT
);
CREATE INDEX billing ON instances (ended);
CREATE TABLE changes (instance TEXT, at REAL, reason TEXT);
CREATE INDEX by_instance ON changes (instance, at);
"""
# Without a look for this long, the bastion was not running.
_GAP_SECONDS = 300
# An instance outside the cluster has ended once it is silent for this long. One never seen may be booting.
_GONE_SECONDS, _BOOT_SECONDS = 60, 3600


class Open(NamedTuple):
    instance: str
    address: str
    launched: float
    seen: float
    reason: str


class Ledger:
    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._db, self._now = connection, now
        if not connection.execute("SELECT 1 FROM clock").fetchone():
            connection.execute("INSERT INTO clock VALUES (?, ?, '')", (now, now))
        self.began, self._latest, self._boot = connection.execute("SELECT * FROM clock").fetchone()

    def billing(self) -> list[Open]:
        columns = "instance, address, launched, seen, reason"
        return [
            Open(*row) for row in self._db.execute(f"SELECT {columns} FROM instances WHERE ended IS NULL")
        ]

    def terminated(self) -> set[str]:
        """Those that `confirm` has ended. Any other has ended when it was last seen."""
        return {row[0] for row in self._db.execute("SELECT instance FROM instances WHERE ended < seen")}

    def add(self, instances: Iterable[Billed]) -> None:
        """From its launch, however late the bastion hears of it. It ends any earlier instance of its node."""
        for each in instances:
            launched = min(max(each.launched, self.began), self._now)
            row = (
                each.instance,
                each.node,
                each.group,
                each.address,
                each.gpus,
                launched,
                launched,
                SETTING_UP,
            )
            if self._db.execute(
                "INSERT OR IGNORE INTO instances VALUES (?,?,?,?,?,?,?,NULL,?)", row
            ).rowcount:
                self._db.execute(
                    "INSERT INTO changes VALUES (?, ?, ?)", (each.instance, launched, SETTING_UP)
                )
                self._db.execute(
                    "UPDATE instances SET ended = ?1 "
                    "WHERE node = ?2 AND launched < ?1 AND IFNULL(ended, ?1) >= ?1",
                    (launched, each.node),
                )

    def confirm(self, instances: list[Billed]) -> None:
        """Pulumi's state has the last word on whether an instance has ended."""
        self.add(instances)
        rows = ((self._now, each.ended and min(each.ended, self._now), each.instance) for each in instances)
        self._db.executemany("UPDATE instances SET seen = ?, ended = ? WHERE instance = ?", rows)

    def end_the_silent(self, answering: Callable[[list[Open]], list[bool]]) -> None:
        """For a new bastion. If its stack has adopted the volume, the records are of nodes long destroyed."""
        billing = self.billing()
        silent = ((each.instance,) for each, is_up in zip(billing, answering(billing)) if not is_up)
        self._db.executemany("UPDATE instances SET ended = seen WHERE instance = ?", silent)

    def note(
        self, reasons: Mapping[str, str], answering: Callable[[list[Open]], list[bool]], boot: str
    ) -> None:
        """`reasons` has the cluster's instances. Any other bills for as long as it answers."""
        if self._boot and (boot != self._boot or self._now - self._latest > _GAP_SECONDS):
            for each in self.billing():
                if each.instance in reasons and each.launched < self._latest:
                    self._change(each, NO_CONTROLLER, self._latest)
        billing = self.billing()
        outside = [each for each in billing if each.instance not in reasons]
        alive = {each.instance for each in itertools.compress(outside, answering(outside))} | reasons.keys()
        for each in billing:
            outsider = SETTING_UP if each.reason == SETTING_UP else LEAVING
            self._change(each, reasons.get(each.instance, outsider), self._now)
            patience = _BOOT_SECONDS if each.seen == each.launched else _GONE_SECONDS
            if each.instance not in alive and self._now - each.seen > patience:
                self._db.execute("UPDATE instances SET ended = seen WHERE instance = ?", (each.instance,))
        self._db.executemany(
            "UPDATE instances SET seen = ? WHERE instance = ?", ((self._now, i) for i in alive)
        )
        self._db.execute("UPDATE clock SET latest = ?, boot = ?", (self._now, boot))

    def _change(self, each: Open, reason: str, at: float) -> None:
        if reason != each.reason:
            self._db.execute("INSERT INTO changes VALUES (?, ?, ?)", (each.instance, at, reason))
            self._db.execute("UPDATE instances SET reason = ? WHERE instance = ?", (reason, each.instance))

    def spans(self, since: float, until: float) -> Iterator[tuple[str, Span]]:
        """Each with its node's group."""
        rows = self._db.execute(
            "SELECT instance, node, node_group, gpus, IFNULL(ended, ?2), at, changes.reason "
            "FROM instances JOIN changes USING (instance) WHERE gpus AND IFNULL(ended, ?2) > ?1 "
            "ORDER BY instance, at, changes.rowid",
            (since, self._now),
        )
        for (_, node, group, gpus, ended), own in itertools.groupby(rows, lambda row: row[:5]):
            changes = [row[5:] for row in own]
            for (at, reason), (following, _) in zip(changes, [*changes[1:], (ended, "")]):
                if (began := max(at, since)) < (end := min(following, ended, until)):
                    yield group, Span(node, gpus, began, end, reason)


@contextmanager
def editing(now: float) -> Iterator[Ledger]:
    stored.require_volume()
    with database.transaction(stored.FOLDER / "gpu-hours.db", _SCHEMA) as connection:
        yield Ledger(connection, now)
