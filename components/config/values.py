"""Single values of the stack file: how each may be typed, and what it is read as.

Every error states the rule and the fix; `problems` adds the key and the value.
"""

import difflib
import ipaddress
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from . import coercion, keys
from .images import normalise_image
from .shapes import spelt


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion that ends an error, or the whole list when nothing is close."""
    by_folded = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]}?"
    return f"Use one of: {', '.join(sorted(by_folded.values()))}."


def matching(pattern: str, message: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(message)
        return value

    return AfterValidator(check)


def one_of(what: str, known: Iterable[str]) -> AfterValidator:
    by_folded = {name.lower(): name for name in known}

    def check(value: str) -> str:
        if value.lower() not in by_folded:
            raise ValueError(f"is not a supported {what}. {did_you_mean(value, by_folded.values())}")
        return by_folded[value.lower()]

    return AfterValidator(check)


def _ocid(kind: str) -> AfterValidator:
    return matching(
        rf"ocid1\.({kind})\.[a-z0-9]+\.[a-z0-9._-]*\.[a-z0-9]+",
        f"is not the OCID of any {kind.replace('|', ' or ')}. Copy it from the OCI console; "
        f"it starts with ocid1.{kind.split('|')[0]}.",
    )


def none_of(taken: Iterable[str], message: str) -> AfterValidator:
    names = set(taken)

    def check(value: str) -> str:
        if value in names:
            raise ValueError(message)
        return value

    return AfterValidator(check)


def _cidr(value: Any) -> ipaddress.IPv4Network:
    try:
        typed = ipaddress.IPv4Interface(str(value).strip())
    except ValueError:
        raise ValueError("is not an IPv4 address or range. Write it like 203.0.113.0/24.") from None
    if typed.ip != typed.network.network_address:
        raise ValueError(f"is ambiguous. Write {typed.network} for the range, or {typed.ip} for one address.")
    return typed.network


def _address(value: Any) -> ipaddress.IPv4Address:
    try:
        return ipaddress.IPv4Address(str(value).strip().removesuffix("/32"))
    except ValueError:
        raise ValueError("is not one IPv4 address. Write it like 10.0.0.10.") from None


def _availability_domain(value: str) -> str:
    """A full name stays as typed. A short one becomes the end of a full name, in capitals."""
    if re.fullmatch(r"\w+:[\w-]+-(AD|ad)-\d+", value, re.ASCII):
        return value
    short = re.fullmatch(r"(?:([A-Z][A-Z0-9-]*-)?AD[- ]?)?([1-3])", value.upper())
    if not short:
        raise ValueError(
            "is not an availability domain. Write AD-1, AD-2 or AD-3, or a full name such as "
            "Uocm:US-ASHBURN-AD-1. `oci iam availability-domain list` prints yours."
        )
    return f"{short[1] or ''}AD-{short[2]}"


def _quantity(units: dict[str, int], example: str) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if type(value) is int:
            return value
        found = re.fullmatch(r"(\d{1,12}(?:\.\d{1,12})?)\s*([a-z]*)", str(value).strip().lower(), re.ASCII)
        if not found or found[2] not in units:
            raise ValueError(f"cannot be read. Write it like {example}.")
        amount = Decimal(found[1]) * units[found[2]]
        if amount != int(amount):
            raise ValueError(f"is not a whole number of the smallest unit. Write it like {example}.")
        return int(amount)

    return read


# OCI's "GB" and "TB" are binary units.
_gigabytes = _quantity(
    {"": 1, "g": 1, "gb": 1, "gib": 1, "t": 1024, "tb": 1024, "tib": 1024}, "500GB or 20TB"
)
_seconds = _quantity(
    {"": 1}
    | dict.fromkeys(("s", "sec", "second", "seconds"), 1)
    | dict.fromkeys(("m", "min", "minute", "minutes"), 60)
    | dict.fromkeys(("h", "hour", "hours"), 3600)
    | dict.fromkeys(("d", "day", "days"), 86400),
    "90s, 30m or 2h",
)


def _with_a_unit(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[\d.]{1,9}", value.strip()) and 0 < _seconds(value) < 86400:
        raise ValueError(
            "has no unit, and could mean seconds, minutes or days. Write it like 90s, 30m or 14d."
        )
    return value


def deadline_within(least: str, most: str) -> AfterValidator:
    """Its advice has units, since a Deadline needs one."""

    def check(seconds: int) -> int:
        if not _seconds(least) <= seconds <= _seconds(most):
            raise ValueError(f"is out of range. Choose a time from {least} to {most}.")
        return seconds

    return AfterValidator(check)


def _quota(gigabytes: int) -> int:
    if gigabytes < 1:
        raise ValueError("would allow no file. Use 1GB or more; for no limit, give the size of the volume.")
    return gigabytes


def _bastion_shape(value: str) -> str:
    if not re.fullmatch(r"(VM|BM)(\.[A-Z0-9-]+)+", value.upper()):
        raise ValueError("is not a shape name. Write it like VM.Standard.E5.Flex.")
    if ".GPU" in value.upper():
        raise ValueError("has GPUs, which the bastion would leave idle. Use one like VM.Standard.E5.Flex.")
    if re.search(r"\.(A\d+|AMPERE)\b", value.upper()):
        raise ValueError(
            "is an Arm shape, but the bastion builds for x86 nodes. Use one like VM.Standard.E5.Flex."
        )
    return spelt(value)


_NAME_RULE = "Use lower-case letters, digits and inner hyphens, starting with a letter"

AsList = BeforeValidator(coercion.as_list)
AsNamed = BeforeValidator(coercion.as_named)
Address = Annotated[ipaddress.IPv4Address, BeforeValidator(_address)]
AvailabilityDomain = Annotated[str, AfterValidator(_availability_domain)]
BackupPolicy = Annotated[
    str,
    AfterValidator(str.lower),
    matching(
        r"none|bronze|silver|gold|ocid1\.volumebackuppolicy\.[a-z0-9]+\.[a-z0-9.-]*\.[a-z0-9]+",
        "is not a backup policy. Use none, bronze, silver, gold, or the OCID of a policy of your own.",
    ),
]
BastionShape = Annotated[str, AfterValidator(_bastion_shape)]
Cidr = Annotated[ipaddress.IPv4Network, BeforeValidator(_cidr)]
ClusterName = Annotated[
    str, matching(r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?", f"is not a cluster name. {_NAME_RULE}, 30 at most.")
]
CompartmentId = Annotated[str, _ocid("compartment|tenancy")]
ContainerImage = Annotated[str, AfterValidator(normalise_image)]
ContainerName = Annotated[
    str, matching(r"[A-Za-z0-9][\w.-]{0,63}", "is not a container name. Use letters, digits, '.', '_', '-'.")
]
FileSystemId = Annotated[str, _ocid("filesystem")]
Gigabytes = Annotated[int, BeforeValidator(_gigabytes), Field(ge=1, le=32 * 1024)]
GroupName = Annotated[
    str,
    matching(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", f"cannot start a host name. {_NAME_RULE}, 40 at most."),
    none_of(("all", "default"), "is a word that Slurm reserves. Rename the group."),
]
ImageId = Annotated[str, _ocid("image")]
ListingId = Annotated[str, _ocid("appcataloglisting")]
Memory = Annotated[int, BeforeValidator(_gigabytes), Field(ge=8)]
MetadataUrl = Annotated[
    str,
    AfterValidator(lambda url: url.rstrip("/")),
    matching(
        r"http://\d{1,3}(\.\d{1,3}){3}(:\d{1,5})?", "is not an http address like http://169.254.169.254."
    ),
]
NgcKey = Annotated[SecretStr, AfterValidator(keys.ngc_key)]
Path = Annotated[str, matching(r"(/[\w.+-]+)+", "is not a plain absolute path. Write it like /opt/bin/tool.")]
PrivateKey = Annotated[SecretStr, AfterValidator(keys.private_key)]
PublicKeys = Annotated[
    tuple[Annotated[str, AfterValidator(keys.public_key)], ...], BeforeValidator(keys.key_lines)
]
Quota = Annotated[int, BeforeValidator(_gigabytes), Field(le=32 * 1024), AfterValidator(_quota)]
Region = Annotated[
    str,
    AfterValidator(str.lower),
    matching(r"[a-z]+(-[a-z]+)+-\d+", "is not a region identifier. Write it like us-ashburn-1."),
]
ReservationId = Annotated[str, _ocid("capacityreservation")]
SecretUrl = Annotated[SecretStr, AfterValidator(keys.secret_url)]
Seconds = Annotated[int, BeforeValidator(_seconds), Field(ge=0)]
SubnetId = Annotated[str, _ocid("subnet")]
Url = Annotated[
    str,
    matching(
        r"https?://[\w.-]+(:\d+)?(/[\w./~%+=-]*)?",
        "is not the http or https address of a folder, without a login or a query. "
        "Write it like https://mirror.example.com/oci-slurm.",
    ),
    AfterValidator(lambda url: url.rstrip("/")),
]
UserName = Annotated[
    str,
    matching(
        r"[a-z][a-z0-9_-]{0,31}",
        "is not a user name. Use lower-case letters, digits, '_' and '-', starting with a letter.",
    ),
]
VcnId = Annotated[str, _ocid("vcn")]
VolumeId = Annotated[str, _ocid("volume")]


def _volume_size(least: int) -> AfterValidator:
    def check(gigabytes: int) -> int:
        if not least <= gigabytes <= 32 * 1024:
            raise ValueError(f"is out of range. Choose a size from {least}GB to 32TB.")
        return gigabytes

    return AfterValidator(check)


VolumeSize = Annotated[int, BeforeValidator(_gigabytes), _volume_size(50)]
# Oracle builds its GPU images on a 100 GB disk.
BootSize = Annotated[int, BeforeValidator(_gigabytes), _volume_size(100)]
Deadline = Annotated[Seconds, BeforeValidator(_with_a_unit)]
"""A time after which something is deleted, killed or given up, and which must therefore not be misread."""
