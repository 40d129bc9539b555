"""The sections `bastion` and `loginNodes`."""

from typing import Annotated

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
)

from . import values as v
from .section import Section

_MOST_GB_PER_OCPU = 64


class _Machine(Section):
    shape: v.BastionShape = "VM.Standard.E5.Flex"
    """An x86 shape without GPUs."""
    ocpus: Annotated[int, Field(ge=1)] = 8
    """For a Flex shape. The speed of the network link grows with it."""
    memory: v.Memory = 64
    """For a Flex shape: from 1GB to 64GB for each OCPU."""
    boot_volume: v.BootSize = 512
    """The host's own disk. Container images are imported on it."""

    @field_validator("memory")
    @classmethod
    def _memory_fits_ocpus(cls, memory: int, info: ValidationInfo) -> int:
        ocpus = info.data.get("ocpus")
        flexible = info.data.get("shape", "").endswith(".Flex")
        if flexible and ocpus and not ocpus <= memory <= ocpus * _MOST_GB_PER_OCPU:
            raise ValueError(
                f"does not suit ocpus ({ocpus}). Choose from {ocpus}GB to {ocpus * _MOST_GB_PER_OCPU}GB."
            )
        return memory


class Bastion(_Machine):
    image_id: v.ImageId | None = None
    """By default the bastion starts from `image` and ignores later edits of it. Same system as the nodes."""
    public_ip: bool = True
    """When false, Pulumi and `oci-slurm` use the private address, so they need a route to it."""


class LoginNodes(_Machine):
    example = "{count: 2}"

    count: Annotated[int, Field(ge=0, le=16)] = 0
    """Hosts for researchers, beside the bastion. They have its image, and a public address if it has."""

    @property
    def names(self) -> list[str]:
        return [f"login-{index}" for index in range(self.count)]
