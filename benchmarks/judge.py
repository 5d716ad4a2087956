"""Times `cvs judge` on debug logs of 200 MB, beside Python's own reading of their lines."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cvs.results import store

SIZE = 200_000_000
SAMPLES = Path(__file__).parents[1] / "unittests/data/tool-output"
NCCL = (
    "node01:41200:41288 [0] NCCL INFO AllReduce: opCount {0:x} sendbuff 0x7f2c40000000 count {0}\n"
)
OTHER = "I0612 10:15:42.{0:06} 140 pjrt_client.cc:412] compiled module {0} for device 3\n"
CASES = [
    ("nccl/allreduce_two_nodes", NCCL),
    ("hccl/single_new_gb", OTHER),
    ("training/maxtext_early_step_spike", NCCL),
    ("training/maxtext_early_step_spike", OTHER),
]
READ_LINES = "import sys; sum(1 for _ in open(sys.argv[1]))"


def write_log(path: Path, sample: str, debug: str) -> None:
    """The sample, with debug lines between its own."""
    lines = (SAMPLES / f"{sample}.txt").read_text().splitlines(keepends=True)
    filler = "".join(map(debug.format, range(1000)))
    with path.open("w") as file:
        for line in lines:
            file.writelines([filler] * (SIZE // len(lines) // len(filler) + 1))
            file.write(line)


def measured(*words: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak memory in MB."""
    began = time.monotonic()
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1.024e-3


def main() -> None:
    for sample, debug in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_log(log := Path(folder, "debug.log"), sample, debug)
            bare = measured("-c", READ_LINES, log)[1]
            wall, cpu, memory = measured("-m", "cvs", "judge", log, "--out", folder)
            print(
                f"{sample} among {'NCCL' if debug is NCCL else 'other'} lines, "
                f"{log.stat().st_size / 1e6:.0f} MB: {wall:.1f} s ({cpu:.1f} s of CPU, "
                f"{cpu / bare:.0f} times a bare read), {memory:.0f} MB, "
                f"{store.load(Path(folder)).verdict}"
            )


if __name__ == "__main__":
    main()
