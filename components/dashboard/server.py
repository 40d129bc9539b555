"""Serves the live page on loopback."""

import contextlib
import json
import re
import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..scripts.contract.encoding import decode
from ..scripts.contract.monitoring import Plot, Snapshot
from . import page

Ask = Callable[..., bytes]
"""Runs `oci-slurm-host` with these words on the bastion, or raises `NoAnswer`."""


class NoAnswer(Exception):
    pass


def snapshot(ask: Ask) -> Snapshot:
    return decode(Snapshot, json.loads(ask("dashboard")))


def saved_page(ask: Ask) -> str:
    return page.page(snapshot(ask), [decode(Plot, each) for each in json.loads(ask("plots"))])


class Server(ThreadingHTTPServer):
    def __init__(self, ask: Ask, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        # The page shows everyone's jobs, and other users of this machine can reach the port.
        self.ask, self.token = ask, secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        asked = re.fullmatch(r"/([\w-]+)/(|body|plots/(\w[\w-]*))", self.path, re.ASCII)
        try:
            if not (asked and secrets.compare_digest(asked[1], self.server.token)):
                self._send("text/plain", "Open the address that the command printed.", HTTPStatus.NOT_FOUND)
            elif asked[3]:
                self._send("application/json", self.server.ask("plots", asked[3]).decode())
            else:
                now = snapshot(self.server.ask)
                self._send("text/html", page.body(now) if asked[2] else page.page(now, None))
        except NoAnswer as error:
            self._send("text/plain", str(error), HTTPStatus.BAD_GATEWAY)

    def _send(self, kind: str, text: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
