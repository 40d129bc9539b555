"""The NCCL validation gate."""

from .custody import release_stale_reservation, reserved_by_others
from .request import Request
from .run import validate
from .scheduler import has_reservation
from .verdict import summary

__all__ = [
    "Request",
    "has_reservation",
    "release_stale_reservation",
    "reserved_by_others",
    "summary",
    "validate",
]
