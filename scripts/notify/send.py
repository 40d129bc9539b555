"""Sending one message, by mail or to a webhook."""

from __future__ import annotations

import http.client
import json
import smtplib
import ssl
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from ..contract.payloads import Notifications

_SECONDS = 30


class NotSent(Exception):
    """The message names no secret."""


@contextmanager
def relay(settings: Notifications) -> Iterator[smtplib.SMTP]:
    """Connected, and logged in if there is a login."""
    if not settings.relay:
        raise NotSent("no mail can be sent: set mail.relay in the stack file")
    if settings.login and not settings.password:
        raise NotSent("mail.login has no password. Run: pulumi config set --secret smtpPassword")
    url, tls = urllib.parse.urlsplit(settings.relay), ssl.create_default_context()
    secure, host = url.scheme == "smtps", url.hostname or ""
    try:
        with (
            smtplib.SMTP_SSL(host, url.port or 465, timeout=_SECONDS, context=tls)
            if secure
            else smtplib.SMTP(host, url.port or 587, timeout=_SECONDS)
        ) as server:
            server.ehlo()
            if not secure and server.has_extn("starttls"):
                server.starttls(context=tls)
                secure = True
            if settings.login:
                if not secure:
                    raise NotSent(f"{settings.relay} offers no TLS, so the password was not sent")
                server.login(settings.login, settings.password or "")
            yield server
    except (OSError, ValueError) as error:
        raise NotSent(f"the relay {settings.relay} failed: {error}") from None


def mail(settings: Notifications, to: Sequence[str], subject: str, text: str) -> None:
    with relay(settings) as server:
        message = EmailMessage()
        message["From"], message["To"] = settings.sender, ", ".join(to)
        message["Subject"] = " ".join(subject.split())
        message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=settings.cluster)
        message.set_content(text)
        server.send_message(message)


def post(settings: Notifications, text: str) -> None:
    """`text` is the field that Slack, Teams and Mattermost show."""
    body = json.dumps({"text": text, "cluster": settings.cluster}).encode()
    request = urllib.request.Request(settings.webhook or "", body, {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request, timeout=_SECONDS).close()
    except (OSError, http.client.HTTPException) as error:
        raise NotSent(f"alertWebhook failed: {error}") from None


def heartbeat(url: str) -> None:
    try:
        urllib.request.urlopen(url, timeout=_SECONDS / 3).close()
    except (OSError, http.client.HTTPException) as error:
        raise NotSent(f"heartbeatUrl failed: {error}") from None


def job_mail(settings: Notifications, subject: str, recipients: str, environment: dict[str, str]) -> None:
    """As Slurm's MailProg. Without --mail-user, Slurm gives the user's name as the recipient."""
    to = [settings.addresses.get(name, name) for name in recipients.split(",")]
    if not all("@" in address for address in to):
        raise NotSent(f"no address for {recipients}: use --mail-user, or set users.NAME.email")
    fields = ("ID", "NAME", "STATE", "EXIT_CODE_MAX", "NODELIST", "RUN_TIME", "WORK_DIR", "STDOUT")
    values = {name: environment.get(f"SLURM_JOB_{name}") for name in fields}
    text = "".join(f"{name.lower().replace('_', ' ')}: {value}\n" for name, value in values.items() if value)
    mail(settings, to, f"[{settings.cluster}] {subject}", text)
