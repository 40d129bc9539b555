import shlex
import subprocess
from pathlib import Path

import pytest

WRAPPER = Path(__file__).parents[3] / "scripts/features/slurm/files/srun.sh"


@pytest.mark.parametrize(
    ("line", "image"),
    [
        ("-N2 -w gpu-0 --pty --container-image='a b' bash", "a b"),
        ("--gpus 1 --container-image nvcr.io#a:1 true", "nvcr.io#a:1"),
        ("--container-id=7 --container-im=short true", "short"),
        ("--container-name=x tool --container-image=its-own", "none"),
        ("-l python a.py --container-image its-own", "none"),
        ("", "none"),
    ],
)
def test_the_image_that_srun_is_asked_for_is_passed_on_and_the_arguments_are_kept(tmp_path, line, image):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "${OCI_SLURM_IMAGE-none}" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    command = ["sh", "-c", WRAPPER.read_text().replace("@BIN@", str(tmp_path)), "srun", *shlex.split(line)]
    printed = subprocess.check_output(command, env={"OCI_SLURM_IMAGE": "inherited"}, text=True)
    assert printed.splitlines() == [image, *shlex.split(line)]
