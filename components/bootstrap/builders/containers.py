"""The container images, what is built in them, and the NCCL settings that containers get."""

from collections.abc import Mapping

from ...config import ClusterConfig
from ...config.groups import NodeGroup
from ...config.images import normalise_image
from ...config.model import VALIDATION_USER
from ...config.releases import RELEASES, releases_for
from ...scripts.contract import stages
from ...scripts.contract.encoding import digest
from ...scripts.contract.payloads import Builds, ContainerGroup, Containers, Download, Enroot, Preload
from ...scripts.layout import ARTIFACTS
from ..deployment import Deployment, builds

VALIDATION_CONTAINER = "oci-slurm-nccl"


def download(config: ClusterConfig, name: str) -> Download:
    release = releases_for(config.image.system)[name]
    return Download(release.version, release.file, release.source(config.mirror))


def cuda_archs(config: ClusterConfig) -> list[int]:
    return sorted({group.hardware.cuda_arch for group in config.node_groups.values() if group.hardware.gpus})


def _image_file(image: str) -> str:
    return f"{ARTIFACTS}/images/{digest(image)}.sqsh"


def _validation_image(config: ClusterConfig) -> str:
    """CUDA 12.8 runs on driver 570, the oldest in Oracle's images, but does not know the B300."""
    release = "25.10" if 103 in cuda_archs(config) else "25.02"
    return config.validation.image or normalise_image(f"nvcr.io/nvidia/pytorch:{release}-py3")


def validation_image_file(config: ClusterConfig) -> str:
    return _image_file(_validation_image(config))


def _gencode(config: ClusterConfig) -> str:
    """Only this cluster's GPUs: by default nccl-tests compiles for every generation."""
    return " ".join(f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in cuda_archs(config))


def nccl_tests_build(config: ClusterConfig) -> str:
    """The folder of the build that suits the validation image. Empty when the gate needs none."""
    validation = config.validation
    if not (validation.enabled and cuda_archs(config)) or validation.binary:
        return ""
    inputs = (
        _validation_image(config),
        validation.mpi_home,
        RELEASES["nccl-tests"].version,
        _gencode(config),
    )
    return f"{ARTIFACTS}/nccl-tests/{digest(*inputs)}"


def nccl_conf(group: NodeGroup, wiring: Mapping[str, str] | None = None) -> str:
    """The stack file's settings win over those of the shape and of the node's wiring."""
    settings = {**group.hardware.nccl_defaults, **(wiring or {}), **group.nccl}
    return "".join(f"{name}={value}\n" for name, value in sorted(settings.items()))


def enroot(config: ClusterConfig) -> Enroot:
    packages = download(config, "enroot"), download(config, "enroot+caps")
    return Enroot(
        config.admin_user, *packages, config.prune_after, tuple(sorted([*config.users, VALIDATION_USER]))
    )


def image_files(config: ClusterConfig) -> dict[str, str]:
    images = [container.image for container in config.containers.values()]
    images += [_validation_image(config)] if config.validation.enabled and cuda_archs(config) else []
    return {image: _image_file(image) for image in images}


def _readers(config: ClusterConfig) -> dict[str, tuple[str, ...]]:
    """The validation image is for everyone, because the examples run in it."""
    for_all = {_validation_image(config), *(c.image for c in config.containers.values() if not c.users)}
    readers: dict[str, set[str]] = {}
    for name, container in config.containers.items():
        if container.image not in for_all:
            readers.setdefault(container.image, set()).update(config.container_users(name))
    return {image: tuple(sorted(users)) for image, users in readers.items()}


@builds(stages.BUILDS)
def on_the_bastion(deployment: Deployment) -> Builds:
    config = deployment.config
    return Builds(
        runtime=enroot(config),
        images=image_files(config),
        mpi_home=config.validation.mpi_home,
        nccl_tests=download(config, "nccl-tests"),
        nccl_tests_build=nccl_tests_build(config),
        nvcc_gencode=_gencode(config),
        validation_image=validation_image_file(config),
        validation_user=VALIDATION_USER,
        readers=_readers(config),
    )


@builds(stages.CONTAINERS)
def on_nodes(deployment: Deployment) -> Containers:
    config, groups = deployment.config, {}
    preloads = tuple(
        Preload(name, _image_file(each.image), config.container_users(name), not each.users, each.image)
        for name, each in config.containers.items()
    )
    for_the_gate = Preload(VALIDATION_CONTAINER, validation_image_file(config), (VALIDATION_USER,))
    for name, group in config.node_groups.items():
        shape = group.hardware
        groups[name] = ContainerGroup(
            has_gpus=shape.gpus > 0,
            nccl_conf=nccl_conf(group),
            nccl_conf_on_planes=nccl_conf(group, shape.nccl_on_planes if shape.rdma_rails else None),
            preloads=(*preloads, for_the_gate) if config.validation.enabled and shape.gpus else preloads,
        )
    return Containers(enroot(config), groups)
