"""Validation errors in the stack file's own terms: the key, the value, the rule and the fix."""

import json
import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .keys import looks_private
from .model import ClusterConfig
from .values import did_you_mean

PREFLIGHT_MARK = "Preflight: "
"""Starts each of its warnings, by which `review` knows them."""
SECRET_KEYS = (
    "sshPrivateKey",
    "ngcApiKey",
    "smtpPassword",
    "alertWebhook",
    "heartbeatUrl",
    "remoteWritePassword",
)
_SHOWN_LENGTH = 70
_MOST_PROBLEMS = 100
_MAPPING = "must be a mapping of keys to values. Check the indentation."
_NUMBER = "must be a number. Write it in digits, without a unit."
_WHOLE = "must be a whole number. Write it in digits."
_RULES = {
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
    "dict_type": _MAPPING,
    "finite_number": _NUMBER,
    "float_parsing": _NUMBER,
    "float_type": _NUMBER,
    "greater_than": "is too small. Use more than {gt}.",
    "greater_than_equal": "is too small. Use {ge} or more.",
    "int_from_float": _WHOLE,
    "int_parsing": _WHOLE,
    "int_parsing_size": "is too large. Use a smaller number.",
    "int_type": _WHOLE,
    "less_than": "is too large. Use less than {lt}.",
    "less_than_equal": "is too large. Use {le} or less.",
    "model_type": _MAPPING,
    "multiple_of": "must be a multiple of {multiple_of}.",
    "string_too_long": "is too long. Keep {max_length} characters at most.",
    "string_type": "must be one piece of text. Put it in quotes.",
    "too_long": "has too many items. Keep {max_length} at most.",
    "too_short": "is empty. Give at least {min_length}.",
    "tuple_type": "must be a list. Write it like [a, b].",
    "value_error": "{error}",
}


@dataclass(frozen=True)
class Problem:
    key: str
    value: str | None
    """None when the key is missing or its value may be a secret."""
    message: str

    def __str__(self) -> str:
        return f"{self.key}{'' if self.value is None else f' = {self.value}'} {self.message}"


class ConfigError(Exception):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        count = f"{len(problems)} problem{'s' * (len(problems) != 1)}"
        super().__init__("\n".join([f"The stack's config has {count}:", *(f"  - {p}" for p in problems)]))


def problems_in(error: ValidationError) -> list[Problem]:
    details = error.errors(include_url=False)
    # A list whose every item is wrong is also reported as empty; the items say more.
    parents = {detail["loc"][:-1] for detail in details}
    details = [d for d in details if not (d["type"] == "too_short" and d["loc"] in parents)]
    problems = [_problem(detail) for detail in details[:_MOST_PROBLEMS]]
    if more := details[_MOST_PROBLEMS:]:
        problems.append(Problem("config", None, f"has {len(more)} more problems. Fix these first."))
    return problems


def _problem(detail: ErrorDetails) -> Problem:
    location = [part for part in detail["loc"] if part != "[key]"]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    key = "oci:region" if path == "region" else f"oci-slurm:{path}"
    if detail["type"] == "extra_forbidden":
        return Problem(key, None, f"is not a known key. {_meant(location)}")
    if detail["type"] == "missing":
        field = _fields_at(location[:-1])[str(location[-1])]
        return Problem(key, None, f"is not set. {field.description} Run: pulumi config set {_setter(path)}")
    rule = _RULES.get(detail["type"])
    if detail["type"] == "string_type" and isinstance(detail["input"], list):
        rule = "takes one value, not a list. Keep one. If the brackets belong to it, put it in quotes."
    message = rule.format(**detail.get("ctx", {})) if rule else f"is not valid. {detail['msg']}."
    secret = location[0] in SECRET_KEYS or path.endswith("image.url")
    return Problem(key, None if secret else _shown(detail["input"]), message)


def _meant(location: Sequence[str | int]) -> str:
    typed = str(location[-1])
    known = _fields_at(location[:-1]).keys() - {"region"}
    if re.match(r"\w+(?=[.\[])", typed) and re.split(r"[.\[]", typed)[0] in known:
        return f"Remove it, and set it with --path: pulumi config set --path '{typed}' VALUE"
    if len(location) == 1 and (homes := _sections_with(typed)):
        return f"Did you mean {' or '.join(homes)}? Check the indentation."
    return did_you_mean(typed, known)


def _sections_with(key: str) -> list[str]:
    sections = {name: field.annotation for name, field in _fields(ClusterConfig).items()}
    return [
        f"{name}.{key}"
        for name, kind in sections.items()
        if isinstance(kind, type) and issubclass(kind, BaseModel) and key in _fields(kind)
    ]


def _setter(path: str) -> str:
    special = {
        "image": "--path image.id OCID, and likewise image.os",
        "nodeGroups": "--path nodeGroups.gpu.shape SHAPE, and likewise nodeGroups.gpu.count",
        "region": "oci:region VALUE",
        "sshPublicKey": "sshPublicKey < KEYFILE.pub",
    }
    return special.get(path, f"--path {path} VALUE" if "." in path else f"{path} VALUE")


def _shown(value: Any) -> str | None:
    text = json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, dict) or looks_private(text):
        return None
    text = without_tokens(text[:1000])
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


def without_tokens(text: str) -> str:
    """An address may carry a password or a token, and an NGC key may be pasted under the wrong name."""
    text = re.sub(r'(?<=://)[^/"]*(?=@)|(?<=\?)[^"\s][^"]*|(?<=nvapi-)[^"\s]+', "***", text)
    return re.sub(r'(?<=/p/)[^/"]+', "***", text)


def _fields_at(location: Sequence[str | int]) -> dict[str, Any]:
    """The fields of the section at a location, by their keys in the file."""
    kind: Any = ClusterConfig
    for part in location:
        kind = (
            typing.get_args(kind)[1]
            if typing.get_origin(kind) is dict
            else _fields(kind)[str(part)].annotation
        )
        if type(None) in typing.get_args(kind):
            kind = typing.get_args(kind)[0]
    return _fields(kind)


def _fields(section: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field for name, field in section.model_fields.items()}
