"""The command line of the health checks."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from pathlib import Path

from .. import slurm
from . import drain, faults, history, node, processes, survey
from .findings import Finding, failures

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# Long enough to ride out a port's re-authentication. With one more pass it leaves scontrol
# over ten of the 60 seconds after which Slurm kills its HealthCheckProgram.
_SLURM_WAIT_SECONDS = 15
_BEFORE_JOB_WAIT_SECONDS = 2


def main(argv: list[str]) -> int:
    options = _parse(argv)
    inherited = [entry for entry in os.environ.get("PATH", "").split(os.pathsep) if entry]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*inherited, *_SYSTEM_PATH]))
    try:
        expected = node.load(options.node_file)
    except node.NodeFileError as error:
        print(f"health: {error}", file=sys.stderr)
        return 2

    checks = survey.checks_for(expected, [survey.BEFORE_JOB] if options.before_job else options.only)
    result = survey.until_healthy(
        expected, checks, options.wait, with_facts=options.json, is_quick=options.before_job
    )
    findings, needs_test = result.findings, False
    if options.slurm or options.before_job or options.before_test:
        findings, needs_test = _with_history(result, options)
        # The quick checks see less and do not wait for a fault to pass, so they only add a lasting one.
        shown = [each for each in failures(findings) if each.lasting] if options.before_job else findings
        findings = [*findings, *faults.note(shown, result.began, is_complete=not options.before_job)]
    is_fit = not failures(findings)
    if options.slurm or (options.before_job and (needs_test or not is_fit)):
        try:
            is_fit_for_jobs, has_asked = drain.report(expected.name, findings, needs_test, options.slurm)
        except slurm.SlurmError as error:
            print(f"health: {error}", file=sys.stderr)
            is_fit = False
        else:
            is_fit = is_fit_for_jobs if options.before_job else is_fit
            if has_asked:
                with history.editing() as past:
                    past.needs_test = False
    if options.json:
        documents = [each.document() for each in findings]
        for_gate = {"unkillable": processes.unkillable()} if options.before_test else {}
        print(json.dumps({"findings": documents, "facts": result.facts, "needsTest": needs_test, **for_gate}))
    else:
        print("\n".join(each.line() for each in findings) or "none of these checks applies to this node")
    return int(not is_fit)


def _with_history(result: survey.Survey, options: argparse.Namespace) -> tuple[list[Finding], bool]:
    """The findings with any fault that keeps coming back, and whether the node needs an NCCL test."""
    with history.editing() as past:
        if options.slurm:
            past.note_episodes([*result.passing_failures, *failures(result.findings)], time.time())
        findings = [*result.findings, *past.recurring(time.time())]
        past.note_hardware(findings, result.hardware)
        needs_test = past.needs_test
        # The gate hears of it from this report.
        past.needs_test &= not options.before_test or bool(failures(findings))
    return findings, needs_test


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="oci-slurm-host health", description="Check this node. Run as root."
    )
    scope = parser.add_mutually_exclusive_group()  # Some of the checks cannot justify lifting a drain.
    scope.add_argument(
        "--only", type=_groups, default=survey.GROUPS, metavar="GROUP,...", help=", ".join(survey.GROUPS)
    )
    scope.add_argument(
        "--slurm", action="store_true", help="drain the node on a failure, and say when it has passed"
    )
    scope.add_argument(
        "--before-job", action="store_true", help="the quick checks; drain the node on a failure"
    )
    scope.add_argument("--before-test", action="store_true", help="for the gate, which then tests the node")
    parser.add_argument("--wait", type=_seconds, metavar="SECONDS", help="repeat while a failure may pass")
    parser.add_argument("--json", action="store_true", help="print the findings and facts about the host")
    parser.add_argument("--node-file", type=Path, default=node.FILE, metavar="FILE")
    options = parser.parse_args(argv)
    if options.wait is None:
        options.wait = _SLURM_WAIT_SECONDS * options.slurm or _BEFORE_JOB_WAIT_SECONDS * options.before_job
    return options


def _groups(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in survey.GROUPS:
            raise argparse.ArgumentTypeError(f"no group {name!r}; choose from {', '.join(survey.GROUPS)}")
    return names


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return float(text)
