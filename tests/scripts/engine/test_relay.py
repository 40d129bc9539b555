import contextlib
import socket
import threading

import pytest
from in_memory import record

from oci_slurm.scripts.engine import relay, transfer
from oci_slurm.scripts.features.containers.stages import images_to_unpack

NODES = [record(f"gpu-{n}") for n in range(30)]


def test_copies_double_and_no_source_serves_two_at_once():
    waves, having, busy = [threading.Barrier(n, timeout=20) for n in (2, 4, 8, 16)], set(), set()
    turns = iter([wave for wave in waves for _ in range(wave.parties)])

    def copy(source, receiver):
        if source:
            assert source.name in having - busy
            busy.add(source.name)
        next(turns).wait()
        busy.discard(source and source.name)
        having.add(receiver.name)

    assert relay.spread(NODES, copy) == {}
    assert len(having) == 30


def test_a_dead_receiver_is_reported_and_a_bad_source_costs_nobody_its_copy():
    def copy(source, receiver):
        if receiver.name == "gpu-0" or (source and source.name == "gpu-1"):
            raise relay.NotCopied("no route")

    assert relay.spread(NODES, copy) == {"gpu-0": "no route"}


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "IMAGE_COPIES", str(tmp_path / "copies"))
    (tmp_path / "a.sqsh").write_bytes(bytes(range(256)) * 4000)
    return tmp_path / "a.sqsh"


def offered(file, to="127.0.0.1"):
    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        # It waits on for a receiver that never comes.
        with listener, contextlib.suppress(TimeoutError):
            transfer.serve(listener, file, to)

    threading.Thread(target=serve, daemon=True).start()
    return ["127.0.0.1", str(listener.getsockname()[1])]


def test_an_image_arrives_whole_or_not_at_all(image, tmp_path, capsys):
    (tmp_path / "cut").write_bytes(image.read_bytes()[:-1])
    assert transfer.main(["take", str(image), *offered(tmp_path / "cut")]) == 1
    assert "1023999 of 1024000 bytes" in capsys.readouterr().err
    assert list((tmp_path / "copies").iterdir()) == []
    assert transfer.main(["take", str(image), *offered(image)]) == 0
    assert (tmp_path / "copies/a.sqsh").read_bytes() == image.read_bytes()


def test_only_the_named_receiver_is_served(image, capsys):
    assert transfer.main(["take", str(image), *offered(image, to="127.0.0.2")]) == 1
    assert "0 of 1024000 bytes" in capsys.readouterr().err


def test_a_node_is_sent_only_the_images_that_it_will_unpack():
    node, lines = record("gpu-0"), "ann a /a.sqsh\nbob a /a.sqsh\nann b /b.sqsh\n"
    assert images_to_unpack(node, lines) == ["/a.sqsh", "/b.sqsh"]
    node.facts["preloads"] = "ann a /a.sqsh\nann b /b.sqsh"
    assert images_to_unpack(node, lines) == ["/a.sqsh"]
