"""Tells the admins, once, of each incident, each node that drains, each disk that fills and each concern."""

from __future__ import annotations

import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .. import slurm
from ..contract import lifecycle, runbook
from ..contract.payloads import Notifications
from ..engine import lifecycles
from ..engine.common import write_file
from ..features.autopilot import visits
from ..features.healing import reporting
from ..features.lifecycle import common_faults
from ..features.monitoring import concerns
from ..layout import LOCAL_STATE, STATE, VOLUME
from . import largest_users, send

_TOLD = Path(LOCAL_STATE, "alerts.json")
_DISKS = ("/", VOLUME, STATE)
_FULL = 0.9
_CONTROLLER = "controller"
# By the first word of a trouble's key.
_RUNBOOK = {
    "disk": runbook.FULL_DISK,
    **dict.fromkeys(("node", "incident", "healer"), runbook.DRAINED_NODE),
    **dict.fromkeys((_CONTROLLER, "autopilot"), runbook.WAITING_JOBS),
}


def full_disks() -> dict[str, str]:
    """The bastion's. A node with a full disk drains itself."""
    current = {}
    for path in filter(os.path.ismount, _DISKS):
        space = shutil.disk_usage(path)
        used = space.used / (space.used + space.free)
        if used >= _FULL:
            current[f"disk {path}"] = f"{path} on the bastion is {used:.0%} full."
    return current


def troubles() -> dict[str, str]:
    """Each under a key that lasts as long as the trouble."""
    current, nodes = full_disks(), lifecycles.read().nodes
    incidents, covered = reporting.alerts(nodes)
    current |= incidents
    for each in concerns.current(time.time()).present:
        current[each.key] = f"{each.what} {each.cure}" + f" {runbook.see(each.runbook)}" * bool(each.runbook)
    try:
        states = slurm.nodes()
        for name in [name for name in {**nodes, **states} if name not in covered]:
            seen = states[name].seen if name in states else lifecycle.Seen(False, False, "")
            if why := lifecycle.trouble(nodes.get(name), seen, time.time()):
                current[f"node {name}"] = f"{name} is out of service: {why}"
        current.update({sentence: sentence for sentence in common_faults.sentences(states)})
        current |= visits.troubles() if os.path.ismount(STATE) else {}
    except slurm.SlurmError as error:
        current[_CONTROLLER] = f"Slurm's controller does not answer: {error}"
    return current


@functools.cache
def _details(key: str) -> str:
    """What is too slow to find at each check."""
    kind, _, folder = key.partition(" ")
    if kind != "disk":
        return ""
    has_homes = Path("/home").stat().st_dev == Path(folder).stat().st_dev
    holds = f" It holds {'/home and ' * has_homes}/nfs/cluster." if folder == VOLUME else ""
    return f"{holds} {largest_users.sentence(folder)}".rstrip()


def _in_full(key: str, text: str) -> str:
    entry = _RUNBOOK.get(key.split()[0])
    return f"{text}{_details(key)}{f' {runbook.see(entry)}' if entry else ''}"


def _channels(settings: Notifications) -> dict[str, Callable[[list[str]], None]]:
    def by_mail(lines: list[str]) -> None:
        more = f" (and {len(lines) - 1} more)" if lines[1:] else ""
        send.mail(settings, settings.alerts_to, f"[{settings.cluster}] {lines[0]}{more}", "\n".join(lines))

    def by_webhook(lines: list[str]) -> None:
        send.post(settings, "\n".join(f"[{settings.cluster}] {line}" for line in lines))

    return {
        **({"mail": by_mail} if settings.alerts_to else {}),
        **({"webhook": by_webhook} if settings.webhook else {}),
    }


def check(settings: Notifications, test: bool = False) -> int:
    """What a channel could not take is sent to it again at the next check."""
    channels, code = _channels(settings), 0
    try:
        if settings.heartbeat:
            send.heartbeat(settings.heartbeat)
    except send.NotSent as error:
        print(f"error: {error}", file=sys.stderr)
        code = 1
    if not channels:
        if test:
            raise send.NotSent("no alerts are sent: set mail.alertsTo or alertWebhook in the stack file")
        return code
    told = json.loads(_TOLD.read_text()) if _TOLD.exists() and not test else {}
    current = {"test": "This is a test of the alerts."} if test else troubles()
    lasting = current.keys() | concerns.Known.load().last_seen.keys()
    for channel, tell in channels.items():
        # While the controller is silent, nothing is known to have mended.
        known = {key for key in told.get(channel, ()) if key in lasting or _CONTROLLER in current}
        try:
            if new := [_in_full(key, text) for key, text in current.items() if key not in known]:
                tell(new)
            known |= current.keys()
        except send.NotSent as error:
            print(f"error: {error}", file=sys.stderr)
            code = 1
        told[channel] = sorted(known)
    if not test:
        write_file(_TOLD, json.dumps(told))
    return code
