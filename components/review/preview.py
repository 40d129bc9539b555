"""A change, from the output of `pulumi preview --json`."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from ..config import ConfigError, load_config, placeholders
from ..config.coercion import plain
from ..config.load import NAMESPACE
from ..config.problems import PREFLIGHT_MARK, SECRET_KEYS, without_tokens
from ..config.stackfile import UnreadableFile, decoded_entries
from ..scripts.contract.hosts import Role
from .change import CLUSTER, STAGE, UNKNOWN, Change, Operation, Resource, State, at
from .text import counted, text

_HOW = "Make it with: pulumi preview --json --show-sames > preview.json"
_ROOT = "pulumi:pulumi:Stack"
_BLINDED = "[secret]"
# A preview's summary does not count these.
_DEFAULT_PROVIDER = re.compile(r"::pulumi:providers:[^:]+::default")
# No cluster has fewer resources.
_SMALLEST_CLUSTER = 20
_OPERATIONS: dict[str, Operation | None] = {
    "create": "create",
    "create-replacement": "replace",
    "delete": "delete",
    "delete-replaced": "replace",
    "import": "create",
    "import-replacement": "replace",
    "replace": "replace",
    "same": None,
    "update": "update",
}


class PreviewFailed(Exception):
    def __init__(self, stack: str, messages: list[str]) -> None:
        self.stack, self.messages = stack, messages


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Stored(_Part):
    type: str
    inputs: dict[str, Any] | None = None
    outputs: dict[str, Any] | None = None
    retain_on_delete: bool = False


class _Step(_Part):
    op: str
    urn: str
    old_state: _Stored | None = None
    new_state: _Stored | None = None

    @property
    def type(self) -> str:
        stored = self.new_state or self.old_state
        return stored.type if stored else ""

    def resource(self, stored: _Stored) -> Resource:
        return Resource(self.urn, stored.type, stored.inputs or {}, stored.retain_on_delete)


class _Diagnostic(_Part):
    message: str = ""
    severity: str = ""


class _Preview(_Part):
    config: dict[str, Any] | None = None
    steps: list[_Step] | None = None
    diagnostics: list[_Diagnostic] | None = None
    change_summary: dict[str, int] | None = None


def from_preview(path: Path, data: bytes) -> Change:
    preview = _parse(path, data)
    steps = [step for step in preview.steps or () if step.op in _OPERATIONS and step.type]
    names = re.match(r"urn:pulumi:(.*?)::(.*?)::", steps[0].urn, re.DOTALL) if steps else None
    stack, project = names.groups() if names else ("", "")
    entries = _entries(preview.config or {})
    if errors := _messages(preview, "error", entries):
        lines = [line.strip(" -\t") for error in errors for line in error.splitlines()]
        raise PreviewFailed(stack, list(filter(None, dict.fromkeys(lines))))
    if not names:
        raise UnreadableFile(f"{path} has no steps. {_HOW}")

    before, after, operations = {}, {}, {}
    for step in steps:
        # A launch that died is in the state, but has no jobs or files, and costs nothing.
        is_dead = at(step.old_state and step.old_state.outputs, "state") == "TERMINATED"
        if step.old_state and not is_dead:
            before[step.urn] = step.resource(step.old_state)
        if step.new_state and not step.op.startswith("delete"):
            after[step.urn] = step.resource(step.new_state)
        if operation := _OPERATIONS[step.op]:
            operations[step.urn] = "create" if is_dead and operation == "replace" else operation
    change = Change(stack, State(before), State(after), operations)
    change.uncertain = _uncertain(change)

    warnings = _messages(preview, "warning", entries)
    encrypted = {".".join(key).removeprefix(f"{NAMESPACE}:") for key in placeholders.ciphertexts(entries)}
    change.hidden = {key for key in encrypted - {*SECRET_KEYS} if not key.endswith("image.url")}
    shown = sum(step.op == "same" and not _DEFAULT_PROVIDER.search(step.urn) for step in steps)
    _complete(path, change, entries, project, (preview.change_summary or {}).get("same", 0) - shown)
    for step in steps:
        server = at(step.old_state and step.old_state.outputs, "scratchNode")
        if step.type == _ROOT and server is not None:
            change.scratch_server = str(server)
    for warning in warnings:
        of_account = warning.startswith(PREFLIGHT_MARK)
        (change.warnings if of_account else change.notes).append(text("Pulumi warns: {}", warning))
    return change


def _parse(path: Path, data: bytes) -> _Preview:
    try:
        preview = _Preview.model_validate(json.loads(data))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "its top"
        raise UnreadableFile(f"{path} is not a Pulumi preview: see {place}. {_HOW}") from None
    except (ValueError, RecursionError):
        raise UnreadableFile(
            f"{path} is not one JSON document. {_HOW}\nFor stack files, use --base FILE --head FILE."
        ) from None
    return preview


def _messages(preview: _Preview, severity: str, entries: Mapping[str, Any]) -> list[str]:
    """Pulumi hides only what is encrypted, and a secret may have been set in clear."""
    found = []
    for message in (each.message for each in preview.diagnostics or () if each.severity == severity):
        for secret in (entries.get(f"{NAMESPACE}:{key}") for key in SECRET_KEYS):
            if secret and isinstance(secret, str):
                message = message.replace(secret, _BLINDED)
        message = message.partition("-----BEGIN")[0].strip().removeprefix(f"{severity}: ")
        found.append(without_tokens(message) or _BLINDED)
    return found


def _entries(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as a stack file would have it."""

    def sealed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: sealed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [sealed(item) for item in value]
        return {"secure": ""} if value == _BLINDED else value

    # Before decoding too, since the mark would read as a list.
    entries = decoded_entries({key: sealed(plain(value)) for key, value in config.items()})
    return {key: sealed(value) for key, value in entries.items()}


def _uncertain(change: Change) -> set[str]:
    """A stage with an unknown input may get the same one again, unless it has a new host to set up."""
    new_roles = {
        role
        for old, new in change.touched("create", "replace", "update")
        if new
        and (
            change.operations[new.urn] != "update"
            or at(old and old.inputs, "sourceDetails", "sourceId")
            != at(new.inputs, "sourceDetails", "sourceId")
        )
        for role in new.roles
    }
    return {
        new.urn
        for old, new in change.updated()
        if new.type == STAGE
        and not _surely_differs(old.inputs, new.inputs)
        # Every stage runs on a new gateway.
        and new_roles.isdisjoint([Role.GATEWAY, new.stage and new.stage.role])
    }


def _surely_differs(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        if old == new:
            # Pulumi saw a difference, so it is in a secret.
            return _BLINDED in json.dumps(new) and UNKNOWN not in json.dumps(new)
        return any(old.get(key) != value and UNKNOWN not in json.dumps(value) for key, value in new.items())
    return True


def _complete(path: Path, change: Change, entries: dict[str, Any], project: str, left_out: int) -> None:
    """Runs the program on the preview's config, for the unchanged resources that a preview leaves out."""
    if left_out <= 0:
        return
    placeholders.replace_encrypted(entries)
    try:
        config = load_config(entries)
    except ConfigError:
        raise UnreadableFile(
            f"{path} leaves out {counted(left_out, 'unchanged resource')}, and its config does "
            f"not describe them. {_HOW}"
        ) from None
    # Pulumi's SDKs take seconds to import.
    from ..sampling import COMPONENT, samples
    from . import simulate

    before, after = change.before.resources, change.after.resources
    start = f"urn:pulumi:{change.stack}::"
    unchanged = {
        urn: replace(resource, urn=urn)
        for resource in simulate.deploy(config, change.stack, samples(config)).state.resources.values()
        for urn in [start + project + resource.urn.removeprefix(start + NAMESPACE)]
        if urn not in before and urn not in after
    }
    shown = [resource for resource in (*before.values(), *after.values()) if CLUSTER in resource.urn]
    is_ours = all(resource.name.partition("-")[0] == COMPONENT for resource in shown)
    if not is_ours or left_out - len(unchanged) >= _SMALLEST_CLUSTER:
        raise UnreadableFile(f"{path} leaves out resources that its config does not describe. {_HOW}")
    change.before, change.after = State(unchanged | before), State(unchanged | after)
    change.unread = set(change.hidden)
    if left_out > len(unchanged):
        missing = counted(left_out - len(unchanged), "unchanged resource")
        change.notes.append(text(f"{missing} could not be counted. Preview with {{}}.", "--show-sames"))
    if change.unread:
        names = ", ".join(sorted(change.unread))
        change.notes.append(text("Encrypted, so not read: {}. Preview with {}.", names, "--show-sames"))
