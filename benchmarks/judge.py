"""Time `oci-slurm judge` on 100 MB logs, and measure its peak memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .figures import Figure
from .usage import measure

SIZE = 100_000_000
HEAD = """\
# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) validation: 1
#  Rank  0 Group  0 Pid    700 on      gpu-0 device  0 [0x1b] A100
#  Rank  1 Group  0 Pid    700 on      gpu-1 device  0 [0x1b] A100
#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong
"""
ROW = (
    "  8589934592    2147483648     float     sum      -1"
    "    85899  100.00  100.00      0    85899  100.00  100.00      0\n"
)
TAIL = f"\n{ROW}# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 100\n"
FILLERS = {
    "NCCL INFO lines": "gpu-0:700:731 [0] NCCL INFO Channel 03/0 : 0[0] -> 8[0] [send] via NET/IB/2/GDRDMA\n",
    "table rows": ROW,
    "tagged, coloured rows": f"[1,0]<stdout>:\x1b[32m{ROW[:-1]}\x1b[0m\r\n",
    "other programs' lines": "2030-01-02 03:04:05 step 1200 loss 2.3141 lr 0.0003 tokens 8388608\n",
    "one line": "progress 42% ",
}


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "large.log"
        for name, filler in FILLERS.items():
            with log.open("w", newline="") as stream:
                stream.write(HEAD)
                for _ in range(100):
                    stream.write(filler * (SIZE // 100 // len(filler)))
                stream.write(TAIL)
            yield Figure(f"100 MB of {name}", str(measure("judge", str(log), "--ranks", "2")))
