"""The engine beside OSU on one MPI: python benchmarks/mpi_beside_osu.py OSU_FOLDER [TURNS]

Both run two ranks, in turns, through the same launcher: on this machine's shared memory or,
inside `cvs lab --nodes 2 --`, between two hosts. Each cell is the median of its turns.
"""

import os
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from cvs.config import load_cluster, load_config
from cvs.config.cluster import cluster_from
from cvs.host import Testbed
from cvs.mpi import micro
from cvs.mpi.catalogue import WINDOW
from cvs.mpi.engine import Engine
from cvs.mpi.routes import routes
from cvs.mpi.schedules import Schedules
from cvs.mpi.script import Pace, PairJob, ScheduleJob
from cvs.remote import mpirun
from cvs.results import units
from cvs.tools import osu

# Iterations by size, the same for both.
ITERATIONS = {
    "osu_latency": {8: 20000, 64 << 10: 2000, 4 << 20: 100},
    "osu_bw": {8: 5000, 64 << 10: 200, 4 << 20: 5},
    "osu_allreduce": {8: 20000, 64 << 10: 2000, 4 << 20: 60},
}
# A lab's links are far slower than shared memory.
IN_LAB = {
    "osu_latency": {8: 2000, 64 << 10: 100, 4 << 20: 3},
    "osu_bw": {8: 200, 64 << 10: 4, 4 << 20: 1},
    "osu_allreduce": {8: 2000, 64 << 10: 100, 4 << 20: 4},
}


def ours(engine, nodes, route, program, size, iterations):
    pace = Pace(60, iterations, iterations) if len(nodes) == 1 else Pace(1, iterations, iterations)
    if program == "osu_bw":
        pair = job = PairJob("stream", size, pace, window=WINDOW)
    elif program == "osu_latency":
        pair = job = PairJob("ping_pong", size, pace)
    else:
        schedules = Schedules(2)
        schedules.collective("all_reduce", [0, 1], size)
        pair, job = PairJob("all_reduce", size, pace), ScheduleJob(schedules, pace)
    (reading,) = engine.run(nodes, 2 // len(nodes), route, [job], 120)
    reading.findings.assert_passed()
    if program == "osu_bw":
        return micro.figure("bandwidth", pair, reading) * 1000
    return micro.figure("latency", pair, reading)


def theirs(engine, nodes, route, path, size, iterations):
    warm_up = iterations if len(nodes) == 1 else max(iterations // 10, 1)
    words = [str(path), "-m", f"{size}:{size}", "-i", str(iterations), "-x", str(warm_up)]
    words += ["-T", "mpi_float"] * (path.name == "osu_allreduce")
    launch = mpirun.Launch(nodes, 2 // len(nodes), words, route.mpi)
    result = mpirun.run(engine.testbed.fleet, launch, 120)
    assert result.ok, result.reason
    (row,) = osu.parse(result.stdout.splitlines())[0].rows
    return row.values["bandwidth" if path.name == "osu_bw" else "latency"]


def main(folder, turns="7"):
    alone = {"transport": "local", "node_dict": {"localhost": {}}}
    file = os.environ.get("CLUSTER_FILE")
    cluster = load_cluster(file) if file else cluster_from(alone, Path("local"))
    nodes, found = list(cluster.nodes)[:2], defaultdict(list)
    testbed = Testbed(cluster, load_config(None, cluster))
    route = routes(testbed, nodes)[0]
    with closing(testbed), closing(Engine(testbed)) as engine:
        for program, sizes in (ITERATIONS if len(nodes) == 1 else IN_LAB).items():
            path = next(Path(folder).resolve().rglob(program))
            for size, iterations in sizes.items():
                for _ in range(int(turns)):
                    found["cvs"].append(ours(engine, nodes, route, program, size, iterations))
                    found["OSU"].append(theirs(engine, nodes, route, path, size, iterations))
                report(program, size, found.pop("cvs"), found.pop("OSU"))


def report(program, size, own, other):
    unit = "MB/s" if program == "osu_bw" else "us"
    cells = (f"{median(v):9.2f} {unit:4} ({min(v):.2f} to {max(v):.2f})" for v in (own, other))
    print(
        f"{program:14}{units.size(size):>7}  ratio {median(own) / median(other):.2f}  "
        + "cvs {}  OSU {}".format(*cells),
        flush=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
