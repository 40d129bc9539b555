import ipaddress
import json
import socket
import ssl
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from oci_slurm.scripts import slurm
from oci_slurm.scripts.contract.lifecycle import UNTESTED
from oci_slurm.scripts.contract.payloads import Notifications
from oci_slurm.scripts.notify import alerts, send

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
SITE = Notifications("dev", sender="slurm@example.com", addresses={"ada": "ada@example.com"})


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=relay")
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "relay.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(made.public_bytes(pem) + private)
    return path


@pytest.fixture
def relay(certificate):
    """Starts one. Returns the settings that lead to it, and what it receives."""
    running = []

    def start(scheme="smtp", tls=False):
        received = []

        class Handler:
            async def handle_DATA(self, server, session, envelope):
                received.append((envelope.rcpt_tos, message_from_bytes(envelope.content)))
                return "250 OK"

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        secured = {"ssl_context" if scheme == "smtps" else "tls_context": context} if tls else {}
        running.append(
            Controller(
                Handler(),
                "127.0.0.1",
                port,
                server_hostname="relay",
                auth_require_tls=False,
                authenticator=lambda *given: AuthResult(
                    success=given[-1].password == b"right", handled=False
                ),
                **secured,
            )
        )
        running[-1].start()
        return replace(SITE, relay=f"{scheme}://127.0.0.1:{port}"), received

    yield start
    for server in running:
        server.stop()


def test_job_mail_goes_to_the_users_address_and_a_jobs_name_stays_text(relay):
    site, received = relay()
    send.job_mail(site, "Name=x\r\nBcc: all@example.com Ended", "ada,bo@example.org", {"SLURM_JOB_ID": "7"})
    ((to, message),) = received
    assert to == ["ada@example.com", "bo@example.org"]
    assert (message["Subject"], message["Bcc"]) == ("[dev] Name=x Bcc: all@example.com Ended", None)
    assert "id: 7" in message.get_payload()
    with pytest.raises(send.NotSent, match="--mail-user"):
        send.job_mail(site, "Ended", "bo", {})


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_a_password_goes_only_to_a_relay_that_proves_itself(relay, certificate, monkeypatch, scheme):
    site, received = relay(scheme, tls=True)
    site = replace(site, login="slurm", password="right")
    with pytest.raises(send.NotSent, match="certificate verify failed"):
        send.mail(site, ["a@example.com"], "s", "")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with pytest.raises(send.NotSent, match="535"):
        send.mail(replace(site, password="wrong"), ["a@example.com"], "s", "")
    send.mail(site, ["a@example.com"], "s", "")
    assert len(received) == 1


def test_a_password_is_never_sent_in_clear(relay):
    with pytest.raises(send.NotSent, match="offers no TLS"):
        send.mail(replace(relay()[0], login="slurm", password="right"), ["a@example.com"], "s", "")


def test_each_trouble_is_told_once_and_again_only_to_a_channel_that_failed(
    relay, volume, monkeypatch, tmp_path, capsys
):
    posted, answers = [], [500, 200, 200, 200]

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(answers.pop(0))
            self.end_headers()

        def log_message(self, *_):
            pass

    def check(reason):
        def nodes():
            if reason is None:
                raise slurm.SlurmError("no answer")
            return {"gpu-0": slurm.NodeState("gpu-0", frozenset({"IDLE", "DRAIN"}), reason)}

        monkeypatch.setattr(slurm, "nodes", nodes)
        return alerts.check(site)

    monkeypatch.setattr(alerts, "_TOLD", tmp_path / "told.json")
    monkeypatch.setattr(alerts, "_DISKS", ())
    site, mailed = relay()
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=lambda: [server.handle_request() for _ in range(4)], daemon=True).start()
        site = replace(
            site, alerts_to=["ops@example.com"], webhook=f"http://127.0.0.1:{server.server_port}/MARKER"
        )
        reasons = [UNTESTED, "Xid 79", "Xid 79", None, "Xid 79", UNTESTED, "fan"]
        assert [check(reason) for reason in reasons] == [0, 1, 0, 0, 0, 0, 0]
    drained, silent = " (docs/runbook.md#a-node-is-drained)", "no answer (docs/runbook.md#jobs-do-not-start)"
    assert [text.rpartition(": ")[2] for text in posted] == [f"Xid 79{drained}"] * 2 + [
        silent,
        f"fan{drained}",
    ]
    assert len(mailed) == 3
    assert "MARKER" not in capsys.readouterr().err
