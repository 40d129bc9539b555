"""Monitoring's SQLite files."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...engine.common import StageFailed

_VERSION = 1


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """All or nothing, and one at a time."""
    try:
        path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise StageFailed(
                    f"because {path} was written by a newer oci-slurm. Deploy with that release."
                )
            for statement in [*schema.split(";"), f"PRAGMA user_version = {_VERSION}"] * (not version):
                connection.execute(statement)
            yield connection
    except (OSError, sqlite3.Error) as error:
        raise StageFailed(f"because {path} cannot be used: {error}") from None
