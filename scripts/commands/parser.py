"""What `oci-slurm-host` does on the bastion, and its rarer commands on the nodes."""

from __future__ import annotations

import argparse
import json
import os
import resource
import sys
from pathlib import Path

from .. import slurm
from ..contract import stages
from ..contract.encoding import decode, dumps, versioned
from ..contract.payloads import Maintenance, Nothing
from ..contract.wishes import Claim, Visit
from ..engine import detach, job, kept, run, steps, timeline
from ..engine.common import StageFailed
from ..features.access import locality
from ..features.autopilot import visits
from ..features.healing import watcher
from ..features.healing.healer import Healer
from ..features.people import default_time, quotas
from ..features.validation.commands import reconcile
from ..notify import alerts, send, settings
from . import monitoring, status, support

# A fan-out holds up to eight for each of 4,096 nodes, and the usual limit is 1,024.
_OPEN_FILES = 65536


def _work(options: argparse.Namespace) -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES), hard))
    return detach.work(lambda: run.run(stages.BY_NAME[options.stage], json.load(sys.stdin)))


def _step(name: str, **variables: object) -> int:
    result = job.run(job.Job(name, steps.prepare(name, steps.inputs_from(**variables))))
    print(result.log.partition("\n")[2], end="")
    return 1 if result.failure else 0


def _repair(options: argparse.Namespace) -> int:
    is_done = watcher.life() != options.life
    return 0 if is_done else _step("reset-gpus" if options.cure == "reset" else "reboot")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oci-slurm-host", description="Run as root.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, does: str, work: object) -> argparse.ArgumentParser:
        subcommand = commands.add_parser(name, help=does)
        subcommand.set_defaults(run=work)
        return subcommand

    # These are here for the help alone: see __main__.py.
    command("health", "check this node", None)
    command("gpu-cores", "print the cores that are near each of this node's GPUs", None)
    command("job", "run the steps named on standard input", None)
    command("packages", "fetch the packages named on standard input from the bastion", None)
    command("users-of", "print the processes that use a mounted folder", None)
    command("watch", "follow this node's kernel log and ports, for the healer", None)
    command("collect", "read this node's GPUs and ports, for the node exporter", None)
    command("pass-on", "copy a container image from one node to another", None)
    command(
        "status",
        "print the nodes and the last verdict as JSON",
        lambda _: print(dumps(status.status())),
    )
    command("report", "print the last validation report as HTML", lambda _: status.print_report())
    command("timeline", "print when the last stages ran, as JSON", lambda _: print(dumps(timeline.entries())))
    command(
        "validate",
        "finish any node's set-up, then test these nodes or all that are idle",
        lambda o: detach.run(stages.VALIDATE, versioned(Maintenance(tuple(o.nodes)))),
    ).add_argument("nodes", nargs="*")
    command(
        "catch-up",
        "set up and test the nodes that lack only that",
        lambda _: detach.run(stages.CATCH_UP, versioned(Nothing())),
    )
    command("reconcile", "have Slurm follow the nodes' holds and passes", lambda _: reconcile())
    command(
        "wishes",
        "print the nodes that are wanted and unwanted, for the autopilot",
        lambda _: print(dumps(visits.answer(decode(Visit, json.load(sys.stdin))))),
    )
    command(
        "claim",
        "hold nodes for the autopilot or a rollout, and print which are empty",
        lambda _: print(dumps(visits.claim(decode(Claim, json.load(sys.stdin))))),
    )
    command("heal", "run the healer", lambda _: Healer().run())
    command(
        "move-scratch",
        "move /nfs/scratch off a node that the healer must reboot",
        lambda _: detach.run(stages.MOVE_SCRATCH, versioned(Nothing())),
    )
    repair = command("repair", "reset this node's GPUs or reboot it, for the healer", _repair)
    repair.add_argument("cure", choices=("reset", "reboot"))
    repair.add_argument("life", help="nothing is done if the node has been repaired since")
    command("quotas", "apply the users' quotas", lambda _: quotas.apply(kept.payload_of(stages.PEOPLE)))
    command("fit-budgets", "shorten default time limits to fit", lambda _: default_time.fit_waiting_jobs())
    monitoring.add_commands(command)
    command(
        "support-bundle", "print an archive of logs", lambda o: support.write(sys.stdout.buffer, o.nodes)
    ).add_argument("nodes", nargs="*")
    command(
        "alerts", "send the alerts that are due", lambda o: alerts.check(settings.load(), o.test)
    ).add_argument("--test", action="store_true", help="send a test message instead")
    command("dump-accounting", "dump Slurm's database to the data volume", lambda _: _step("dump-accounting"))
    command(
        "restore-accounting",
        "replace Slurm's database with a dump",
        lambda o: _step("restore-accounting", SOURCE=str(o.dump.resolve())),
    ).add_argument("dump", type=Path)
    command(
        "prune",
        "remove this host's unused containers and caches",
        lambda o: _step("prune", DRY_RUN=o.dry_run),
    ).add_argument("--dry-run", action="store_true", help="only list them")
    mail = command(
        "mail",
        "send job mail, for Slurm",
        lambda o: send.job_mail(settings.load(), o.s, o.to, dict(os.environ)),
    )
    mail.add_argument("-s", required=True, metavar="SUBJECT")
    mail.add_argument("to")
    command(
        "locality",
        "print this node's place in the RDMA network",
        lambda o: sys.stdout.writelines(f"{level}={name}\n" for level, name in locality.ask(o.url).items()),
    ).add_argument("url")
    staged = command(
        "stage",
        "run a stage on the payload on standard input",
        lambda o: detach.run(stages.BY_NAME[o.stage], sys.stdin.read(), o.hosts),
    )
    staged.add_argument("stage", choices=stages.BY_NAME)
    staged.add_argument("--hosts", default="", help="a digest of the hosts that it is for")
    staged.add_argument("--attempt", help="only makes Pulumi run the stage again")
    command("work", "the detached half of `stage`", _work).add_argument("stage", choices=stages.BY_NAME)
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if os.geteuid() and options.command != "mail":
        parser.error("this needs root: run it with sudo")
    try:
        return int(options.run(options) or 0)
    except (send.NotSent, slurm.SlurmError) as error:
        print(f"error: {error}", file=sys.stderr)
    except StageFailed as error:
        print(f"error: {options.command} failed {error}", file=sys.stderr)
    return 1
