"""The time and memory of `cvs emulate --search` for Llama 3.1 405B on 16,384 GPUs."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cvs import bundled

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        workload = bundled.EXAMPLES / "workloads/llama3.1-405b.json"
        command = [sys.executable, "-m", "cvs", "emulate", workload, "--search", "--out", out]
        began = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        took, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        found = json.loads(Path(out, "results.json").read_text())
    print(
        f"{len(found['ranking'])} partitionings, {len(found['topologies'])} fabrics, the report: "
        f"{took:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU), {used.ru_maxrss >> 10} MiB"
    )
