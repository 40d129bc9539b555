"""No line of a stage's output reaches the length that hangs pulumi-command."""

import io
import json
import queue
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oci_slurm.lab.providers.command import logged
from oci_slurm.scripts.contract.output import fold, read_result
from oci_slurm.scripts.engine import detach
from oci_slurm.scripts.layout import RESULT_MARK

LIMIT = 64 * 1024
NODES = {"emptied": [f"a-long-name-for-a-group-{index}" for index in range(4096)]}


@pytest.mark.parametrize("said", ["x" * 200_000, "𝄞" * LIMIT, RESULT_MARK * 20_000], ids=lambda text: text[0])
def test_a_long_line_and_the_result_of_4096_nodes_arrive_whole_in_short_lines(said, tmp_path, capfd):
    written = f"{said}\n{RESULT_MARK}{json.dumps(NODES)}\nexit: 0\n"
    assert detach._follow(io.StringIO(written), tmp_path / "lock", show=True) == 0
    printed = capfd.readouterr().out
    assert max(len(line.encode()) for line in printed.splitlines()) < LIMIT
    assert read_result(object, printed.removesuffix("\n")) == NODES
    assert printed.replace("\n... ", "").startswith(f"{said}\n")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([RESULT_MARK, "\n... ", "... ", " ", "é", '"'])), st.integers(0, 3000))
def test_any_result_is_read_back(pieces, times):
    result = {"text": "".join(pieces) * times}
    assert (
        read_result(object, f"{RESULT_MARK}of a step\n{fold(RESULT_MARK + json.dumps(result))}\n") == result
    )


def test_the_stand_in_logs_up_to_the_limit_and_never_ends_on_a_longer_line():
    log = queue.SimpleQueue()
    lines = ["x" * (LIMIT - 1) + "\n", "x" * LIMIT + "\n", "never\n"]
    reader = threading.Thread(target=list, args=(logged(lines, log.put),), daemon=True)
    reader.start()
    assert log.get() == "x" * (LIMIT - 1)
    assert "hangs" in log.get()
    assert reader.is_alive() and log.empty()
