"""Asks the bastion's Prometheus."""

from __future__ import annotations

import base64
import http.client
import json
import math
import urllib.parse
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...layout import SECRETS
from .places import PROMETHEUS_PORT

LOGIN = "oci-slurm"
PASSWORD = Path(SECRETS, "monitoring-password")
"""Prometheus and every exporter ask for it, since their metrics show who uses which GPU."""
_SECONDS = 20

Labels = dict[str, str]


class NoMetrics(Exception):
    pass


class Value(NamedTuple):
    labels: Labels
    value: float


@dataclass(frozen=True)
class Prometheus:
    port: int = PROMETHEUS_PORT
    password: Path = PASSWORD

    def at(self, query: str, time: float) -> list[Value]:
        found = self._ask("query", query=query, time=time)
        values = (Value(each["metric"], float(each["value"][1])) for each in found)
        return [each for each in values if math.isfinite(each.value)]

    def over(self, query: str, times: range) -> list[tuple[Labels, list[float | None]]]:
        """A value for each of the times, or None."""
        lines = []
        for each in self._ask("query_range", query=query, start=times[0], end=times[-1], step=times.step):
            values = {int(time): float(text) for time, text in each["values"]}
            points = [values.get(time, math.nan) for time in times]
            lines.append((each["metric"], [round(p, 2) if math.isfinite(p) else None for p in points]))
        return lines

    def _ask(self, what: str, **form: object) -> Any:
        try:
            login = base64.b64encode(f"{LOGIN}:{self.password.read_text().strip()}".encode()).decode()
            headers = {"Authorization": f"Basic {login}", "Content-Type": "application/x-www-form-urlencoded"}
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=_SECONDS)) as connection:
                connection.request("POST", f"/api/v1/{what}", urllib.parse.urlencode(form), headers)
                answer = connection.getresponse()
                body = answer.read()
        except (OSError, http.client.HTTPException) as error:
            raise NoMetrics(f"Prometheus does not answer: {error}") from None
        if answer.status != http.HTTPStatus.OK:
            raise NoMetrics(
                f"Prometheus answers {answer.status}: {body.decode(errors='replace')[:200].strip()}"
            )
        return json.loads(body)["data"]["result"]
