"""A large ring all-reduce over a lab's shaped links, against the ideal, with a slow link planted
on the other rail: python benchmarks/mpi_ring.py [NODES]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from cvs.results import store

TRIAL = {"collective": "all_reduce", "algorithm": "ring", "sizes": ["16M"]}


def main(nodes="4"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ring.json").write_text(json.dumps({"mpi": {"trials": {"ring": TRIAL}}}))
        cvs = [sys.executable, "-m", "cvs"]
        lab = ["lab", "--nodes", nodes, "--fault", "slow:node02:rail1", "--"]
        run = ["run", "mpi", "-k", "test_trial", "--config_file", "ring.json", "--out", "out"]
        subprocess.run([*cvs, *lab, *cvs, *run], cwd=folder, capture_output=True)
        (check,) = store.load(Path(folder, "out")).checks
    for found in check.measurements:
        if found.name == "percent_of_ideal":
            print(f"{found.labels['device']}: {found.value:.1f}% of the ideal")
    print(check.message)


if __name__ == "__main__":
    main(*sys.argv[1:])
