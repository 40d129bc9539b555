"""Runs the stack's program through Pulumi's Automation API, with the config that was last deployed."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pulumi import automation

from ...bootstrap.sizing import PARALLEL
from ...config.fleet import ORDER, Order
from ...pulumi_cli import find_pulumi
from ...review.preview import PreviewFailed, from_preview
from ...review.result import Result, review
from ...scripts.contract.encoding import dumps
from ..deployed import NotDeployed

_LOCK_OWNER = re.compile(r"created by \S*@(\S+) \(pid (\d+)\) at \S+")
_NO_RESOURCE = "urn:pulumi:none::none::none:none:none::none"
_TOLD_LENGTH = 600


class Busy(Exception):
    """Another update has the stack's lock, or has just changed the state."""


class Failed(Exception):
    def __init__(self, output: str) -> None:
        errors = output.rpartition("Diagnostics:")[2]
        lines = re.findall(r"error: (?!update failed).*(?:\n {4,}\S.*)*", errors)
        own = [line for line in lines if "error: stage" in line]
        super().__init__(" ".join(" ".join(own or lines or [errors]).split())[:_TOLD_LENGTH])
        self.output = output


class _Workspace(automation.LocalWorkspace):
    def select_stack(self, stack_name: str) -> None:
        """Every command names its stack. Selecting one would change what a person's next command acts on."""


class Program:
    def __init__(self, stack: str | None) -> None:
        self._pulumi = str(find_pulumi())
        named = self._run("stack", "--show-name", *(["--stack", stack] if stack else []))
        if named.returncode:
            raise NotDeployed(
                "cannot read the stack. Run this in the project's folder, and name one with --stack. "
                + named.stderr.strip()
            )
        self.stack = stack or named.stdout.strip()
        os.environ["PATH"] = os.pathsep.join([str(Path(self._pulumi).parent), os.environ.get("PATH", "")])
        self._workspace = _Workspace(work_dir=str(Path.cwd()))
        self._stack = automation.Stack.select(self.stack, self._workspace)

    def _run(
        self, *words: str, env: Mapping[str, str] = {}, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._pulumi, "--non-interactive", *words],
            env=os.environ | dict(env),
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    def _output(self, *words: str, stdin: str = "") -> str:
        done = self._run(*words, stdin=stdin)
        if done.returncode:
            raise Failed(done.stderr)
        return done.stdout

    @contextlib.contextmanager
    def deployed_config(self) -> Iterator[str]:
        """A stack file with the config of the last good update. The project's own may have pending edits."""
        with tempfile.TemporaryDirectory() as folder:
            options = self._options(str(Path(folder, "Pulumi.deployed.yaml")))
            self._output("config", "refresh", "--force", *options)
            # That is the config of the last operation, which may be a refresh beside a pending edit.
            latest, deployed = self._configs()
            for key in latest.keys() - deployed.keys():
                self._output("config", "rm", key, *options)
            for key, entry in deployed.items():
                if latest.get(key) != entry:
                    kind = "--secret" if entry["secret"] else "--plaintext"
                    self._output("config", "set", kind, key, *options, stdin=entry.get("value", ""))
            yield options[-1]

    def _configs(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Of the last operation, and of the last update that succeeded."""
        for size in (1, 20, 1000):
            words = ["stack", "history", "--json", "--show-secrets", f"--page-size={size}"]
            history = json.loads(self._output(*words, "--stack", self.stack))
            for entry in history:
                if (entry["kind"], entry["result"]) == ("update", "succeeded"):
                    return history[0]["config"], entry["config"]
        raise Failed("error: no `pulumi up` of this stack has succeeded yet.")

    def _options(self, config: str | None) -> list[str]:
        return ["--stack", self.stack, *(["--config-file", config] if config else [])]

    def preview(self, order: Order, config: str | None, replace: Sequence[str] = ()) -> Result:
        words = ["preview", "--json", "--show-sames", f"--parallel={PARALLEL}", *self._options(config)]
        done = self._run(*words, *(f"--replace={urn}" for urn in replace), env={ORDER: dumps(order)})
        if not done.stdout.strip():
            raise Failed(done.stderr)
        try:
            return review(from_preview(Path("the preview"), done.stdout.encode()))
        except PreviewFailed as failure:
            raise Failed(f"error: {' '.join(failure.messages)}") from None

    def up(
        self,
        order: Order,
        config: str | None,
        why: str,
        replace: Sequence[str] = (),
        env: Mapping[str, str] = {},
    ) -> None:
        self._workspace.env_vars = {ORDER: dumps(order), **env}
        try:
            self._stack.up(
                parallel=PARALLEL,
                message=why,
                replace=list(replace),
                config_file=config,
                color="never",
                show_secrets=False,
                suppress_outputs=True,
                on_output=lambda line: print(line, flush=True),
            )
        except automation.ConcurrentUpdateError as error:
            self._wait_or_unlock(str(error))
            raise Busy("The stack was locked by an update that had been killed.") from None
        except automation.CommandError as error:
            raise Failed(str(error)) from None
        finally:
            self._workspace.env_vars = {}

    def destroy(self, urns: Sequence[str], config: str) -> None:
        targets = [f"--target={urn}" for urn in urns]
        words = ["destroy", "--yes", "--skip-preview", f"--parallel={PARALLEL}", *targets]
        print(self._output(*words, *self._options(config)), flush=True)

    def require_free(self, config: str | None) -> None:
        """No command shows the lock. A refresh of nothing asks for it, and changes nothing."""
        try:
            self._stack.refresh(
                target=[_NO_RESOURCE], config_file=config, message="Is the stack locked?", show_secrets=False
            )
        except automation.ConcurrentUpdateError as error:
            self._wait_or_unlock(str(error))
        except automation.CommandError:
            return

    def _wait_or_unlock(self, refusal: str) -> None:
        """Pulumi Cloud ends a dead update by itself. Other backends keep its lock."""
        owners = list(_LOCK_OWNER.finditer(refusal))
        if not owners or not all(is_dead(owner[1], int(owner[2])) for owner in owners):
            raise Busy(f"Another update has the stack's lock{f', {owners[0][0]}' if owners else ''}.")
        print("Releasing the lock of an update that was killed on this machine.", flush=True)
        self._run("cancel", "--yes", "--stack", self.stack)


def is_dead(host: str, pid: int) -> bool:
    """Only one of this machine's processes can be known to be."""
    if host != socket.gethostname():
        return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return not state.stderr and state.stdout.strip()[:1] in ("", "Z")
