"""A stage's output on its way to Pulumi. pulumi-command hangs on a line of over 64 KiB."""

import json
from typing import TypeVar

from ..layout import RESULT_MARK
from .encoding import decode, dumps

# In characters, of up to four bytes each.
_WIDTH = 8000
# With its own start, no piece of a line can pass for a result.
_FOLD = "\n... "
_Result = TypeVar("_Result")


def fold(line: str) -> str:
    return _FOLD.join(line[start : start + _WIDTH] for start in range(0, len(line), _WIDTH))


def result_line(result: object) -> str:
    return RESULT_MARK + dumps(result)


def read_result(kind: type[_Result], output: str) -> _Result:
    """The result that ends an output, folded or not."""
    return decode(kind, json.loads(f"\n{output}".rpartition(f"\n{RESULT_MARK}")[2].replace(_FOLD, "")))
