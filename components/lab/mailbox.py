"""The lab's mail relay and webhook. What a cluster sends them is printed, and goes no further."""

from email.message import Message as Email
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message

from .place import SERVICES

RELAY_PORT, WEBHOOK_PORT = 8025, 8170


class _Relay(Message):
    def handle_message(self, message: Email) -> None:
        print(f"mail to {message['X-RcptTo']}: {' '.join(message['Subject'].split())}")


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "snappy":
            self._take(f"remote write: {len(body)} bytes, authorization {self.headers['Authorization']}")
        else:
            self._take(f"webhook: {body.decode()}")

    def do_GET(self) -> None:
        self._take("heartbeat")

    def _take(self, line: str) -> None:
        print(line)
        self.send_response(HTTPStatus.OK)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    Controller(_Relay(), SERVICES, RELAY_PORT, server_hostname="lab", ready_timeout=60).start()
    HTTPServer((SERVICES, WEBHOOK_PORT), _Webhook).serve_forever()
