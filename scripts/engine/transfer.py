"""`oci-slurm-host pass-on`: one hop of a container image, from the bastion's share or from another node.

`offer IMAGE ADDRESS` prints a port at which that address alone can read this node's copy, once.
`take IMAGE [ADDRESS PORT]` makes this node's copy. Nothing is encrypted, as with NFS.
"""

from __future__ import annotations

import io
import os
import shutil
import socket
import sys
import time
from pathlib import Path

from ..layout import IMAGE_COPIES

_SILENCE_SECONDS = 60
_CHUNK = 4 << 20


def copy_of(image: str) -> Path:
    return Path(IMAGE_COPIES, Path(image).name)


def serve(listener: socket.socket, file: Path, receiver: str) -> None:
    deadline = time.monotonic() + _SILENCE_SECONDS
    listener.settimeout(_SILENCE_SECONDS)
    while time.monotonic() < deadline:
        connection, (address, _) = listener.accept()
        with connection:
            if address == receiver:
                connection.settimeout(_SILENCE_SECONDS)
                with file.open("rb") as source:
                    connection.sendfile(source)
                return


def offer(image: str, receiver: str) -> None:
    copy_of(image).stat()
    listener = socket.create_server(("", 0))
    print(listener.getsockname()[1], flush=True)
    if os.fork():
        return
    # The caller's SSH command ends only when nothing holds its output.
    os.setsid()
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    serve(listener, copy_of(image), receiver)


def take(image: str, address: str = "", port: str = "") -> None:
    if not address:
        with Path(image).open("rb") as source:
            _save(source, image)
        return
    with (
        socket.create_connection((address, int(port)), _SILENCE_SECONDS) as link,
        link.makefile("rb") as sent,
    ):
        _save(sent, image)


def _save(source: io.BufferedReader, image: str) -> None:
    copy, size = copy_of(image), Path(image).stat().st_size
    copy.parent.mkdir(parents=True, exist_ok=True)
    # Unpacked, it takes about three times as much again. Without that room, the node reads from the share.
    if shutil.disk_usage(copy.parent).free < 4 * size:
        raise OSError(f"{copy.parent} has too little room for a copy")
    draft = copy.with_suffix(f".{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            shutil.copyfileobj(source, file, _CHUNK)
        if draft.stat().st_size != size:
            raise OSError(f"{draft.stat().st_size} of {size} bytes arrived")
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)


def main(argv: list[str]) -> int:
    try:
        (offer if argv[0] == "offer" else take)(*argv[1:])
    except OSError as error:
        print(error, file=sys.stderr)
        return 1
    return 0
