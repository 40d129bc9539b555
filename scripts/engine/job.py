"""A list of bash steps for one host, and what came of it."""

import json
from dataclasses import dataclass, field
from typing import Callable, Optional

from ..contract.encoding import decode, dumps
from . import runner

_TAIL_LINES = 12
_LINE_LENGTH = 300


@dataclass(frozen=True)
class Step:
    feature: str
    name: str
    variables: dict[str, str]
    files: dict[str, str]
    """The step finds these in $INPUT, which is in memory and for root alone."""


@dataclass(frozen=True)
class Job:
    name: str
    steps: list[Step]
    package_store: Optional[str] = ""
    """How a node reaches the bastion's store of packages. Empty on the bastion, and None for no store."""


@dataclass
class Result:
    failure: str = ""
    """Empty when every step ended well."""
    log: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    """Spent in the steps."""

    def tail(self) -> list[str]:
        """Indented, for the end of an error message."""
        lines = [line for line in self.log.splitlines() if line.strip()]
        return [f"    {line[:_LINE_LENGTH]}" for line in lines[-_TAIL_LINES:]]


def run(job: Job, progress: Callable[[str], None] = lambda _: None) -> Result:
    """On this host."""
    return decode(Result, runner.run(json.loads(dumps(job)), progress))
