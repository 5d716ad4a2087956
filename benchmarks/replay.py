"""Replay beside prediction, for partitionings of a toy model. Run it inside a lab:

cvs lab -- python benchmarks/replay.py [NAME...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from cvs import bundled
from cvs.results import store

MODEL = json.loads((bundled.EXAMPLES / "workloads/lab/pipeline.json").read_text()) | {"pp": 1}
PARTITIONINGS = {
    "data": {"dp_overlap": False},
    "data-overlapped": {"dp_overlap": True},
    "fsdp": {"sharding": "fsdp"},
    "pipeline": {"pp": 4},
    "pipeline-data": {"pp": 2, "interleave": 2},
    "tensor-pipeline": {"tp": 2, "pp": 2},
    "context": {"cp": 2, "dp_overlap": False},
    "experts": {"experts": 4, "ep": 4, "dp_overlap": False},
}


def main(folder, names):
    for name in names:
        (folder / f"{name}.json").write_text(json.dumps(MODEL | PARTITIONINGS[name]))
    replay = {"workloads": [f"{name}.json" for name in names], "iterations": 3}
    (folder / "config.json").write_text(json.dumps({"replay": replay}))
    words = ["run", "training", "-k", "replay", "--config_file", "config.json", "--out", "out"]
    subprocess.run([sys.executable, "-m", "cvs", *words], cwd=folder, capture_output=True)
    for check in store.load(folder / "out").checks:
        if not check.tables:
            print(f"{check.name:32} {check.message}")
        for table in check.tables:
            measured, predicted, difference, spread, _ = table.rows[0]
            print(f"{check.name:32} {measured} ({spread}), predicted {predicted}: {difference}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or list(PARTITIONINGS))
