"""Real traffic on a lab of 8 nodes under 4 leaves: random planted faults, and healthy runs."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from cvs.lab.spec import Lab
from cvs.results import store

LAB = Lab(node_count=8, leaf_count=4)
CVS = [sys.executable, "-m", "cvs"]
KINDS = ("slow", "slow-send", "slow-receive", "dead", "blackhole", "loss", "uplink", "node")


def fault(seed: int) -> tuple[str, tuple[str, str]]:
    """What to plant, and the kind and the name of the one suspect that is right."""
    choose, kind = random.Random(seed).choice, KINDS[seed % len(KINDS)]
    node, rail, leaf = choose(LAB.nodes), LAB.device(choose(LAB.rails)), choose(LAB.leaves)
    whole = {"uplink": (f"uplink:{leaf}", ("leaf", leaf)), "node": (f"slow:{node}", ("node", node))}
    return whole.get(kind, (f"{kind}:{node}:{rail}", ("nic", f"{node} {rail}")))


def suspects(planted: list[str]) -> tuple[str, list[tuple[str, str]]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps({"fabric": {"duration": 1}}))
        lab = ["lab", "--nodes", str(LAB.node_count), "--leaves", str(LAB.leaf_count), *planted]
        run = ["run", "fabric", "-k", "ping or tcp_bandwidth", "--config_file", "config.json"]
        command = [*CVS, *lab, "--", *CVS, *run, "--out", "out"]
        subprocess.run(command, cwd=folder, capture_output=True, timeout=300)
        found = store.load(Path(folder, "out"))
        return found.verdict, [(suspect.kind, suspect.part) for suspect in found.suspects]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(20))
    seeds, named, clean = parser.parse_args().seeds, 0, 0
    for seed in seeds:
        planted, expected = fault(seed)
        faulty, healthy = suspects(["--fault", planted]), suspects([])
        named += faulty == ("fail", [expected])
        clean += healthy == ("pass", [])
        print(f"{planted:28} {faulty}; healthy: {healthy}", flush=True)
    print(
        f"{named} of {len(seeds)} faults named exactly; {clean} of {len(seeds)} healthy runs passed"
    )


if __name__ == "__main__":
    main()
