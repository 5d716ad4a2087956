"""rccl-tests. The ranks that mpirun really started meet in a folder, and rank 0 prints."""

import getopt
import json
import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from cvs.lab import spec
from cvs.lab.hardware import Hardware, gpu_address
from cvs.lab.standins import has_carrier, stamp

_FLAGS = "t:g:b:e:i:f:n:m:w:N:p:c:o:d:r:z:y:T:hG:C:a:R:x:D:V:J:S:M:Y:u:O:q:F:E:Z:X:A:"
_ELEMENT_BYTES = {"float": 4, "half": 2, "bfloat16": 2, "double": 8, "int8": 1, "uint8": 1}
_ELEMENT_BYTES |= {"int32": 4, "uint32": 4, "int64": 8, "uint64": 8, "fp8_e4m3": 1, "fp8_e5m2": 1}
_UNDIVIDED = ("all_reduce", "broadcast", "reduce", "sendrecv")
_LATENCY_US = 25
_MEETING_SECONDS = 120
_NCCL_ERROR, _TOO_FEW_GPUS, _BAD_SIZE = 3, 5, 255


class Process(NamedTuple):
    host: str
    pid: int
    local_rank: int
    health: float
    """The share of its rate that the host's worst link has."""


def programs(lab: spec.Lab) -> list[str]:
    from cvs.config import schema  # Too slow to import in every rank.

    return list(schema.load("rccl")["properties"]["results"]["propertyNames"]["enum"])


def main(program: str, arguments: list[str]) -> int:
    first = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0)) == 0
    try:
        flags = dict(getopt.getopt(arguments, _FLAGS)[0])
        sizes = list(_sizes(flags))
    except getopt.GetoptError as error:  # The real one also exits 0 here.
        print(f"invalid option '{error.opt}'\nUSAGE: {program}")
        return 0
    except ValueError:
        print("invalid size specified for 'minbytes' or 'maxbytes'", file=sys.stderr)
        return _BAD_SIZE
    lab, gpus = spec.running(), int(flags.get("-g", 1))
    hardware, me = lab.hardware, _this_process(lab)
    assert hardware
    if (me.local_rank + 1) * gpus > hardware.gpus:
        print(f"{me.host}: Test HIP failure common.cu.cpp:1 'invalid device ordinal'")
        return _TOO_FEW_GPUS
    processes = _meet(me, everyone=first)
    if not first:
        return 0
    stamp()
    _print_devices(processes, gpus, hardware)
    collective = program.removesuffix("_perf")
    health = min(p.health for p in processes) if len({p.host for p in processes}) > 1 else 1
    if not health:
        why = "remote process exited or there was a network error / "
        print(f"{me.host}: Test NCCL failure common.cu.cpp:1 '{why}'")
        return _NCCL_ERROR
    peak = health * hardware.bus_bandwidth.get(collective, hardware.bus_bandwidth["other"])
    _print_table(collective, sizes * int(flags.get("-N", 1)), len(processes) * gpus, peak, flags)
    return 0


def _sizes(flags: dict[str, str]) -> Iterator[int]:
    size, last = _bytes(flags.get("-b", "32M")), _bytes(flags.get("-e", "32M"))
    factor = int(flags.get("-f", 1))
    while 0 < size <= last:
        yield size
        size = size * factor if factor > 1 else size + _bytes(flags.get("-i", "1M"))


def _bytes(text: str) -> int:
    power = " KMG".find(text[-1:].upper())
    return int(float(text[:-1]) * 1024**power) if power > 0 else int(text)


def _this_process(lab: spec.Lab) -> Process:
    host = os.uname().nodename
    faults = {kind for rail in lab.rails for kind in lab.planted(host, rail)}
    dead = "blackhole" in faults or not all(map(has_carrier, lab.rails))
    local_rank = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", 0))
    return Process(host, os.getpid(), local_rank, 0 if dead else spec.SLOW_SHARE if faults else 1)


def _meet(me: Process, everyone: bool) -> list[Process]:
    if "OMPI_COMM_WORLD_SIZE" not in os.environ:
        return [me]
    size, rank = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("SIZE", "RANK"))
    folder = (
        spec.FOLDER / "jobs" / f"{os.environ.get('CVS_JOB')}-{os.environ.get('PMIX_NAMESPACE')}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{rank}.new").write_text(json.dumps(me))
    (folder / f"{rank}.new").rename(folder / f"{rank}.json")
    files = [folder / f"{each}.json" for each in range(size)] if everyone else []
    deadline = time.monotonic() + _MEETING_SECONDS
    while not all(file.exists() for file in files) and time.monotonic() < deadline:
        time.sleep(0.05)
    return [Process(*json.loads(file.read_text())) for file in files]


def _print_devices(processes: list[Process], gpus: int, hardware: Hardware) -> None:
    print("#\n# Using devices")
    devices = ((p, p.local_rank * gpus + gpu) for p in processes for gpu in range(gpus))
    for rank, (process, device) in enumerate(devices):
        print(
            f"#  Rank {rank:2} Group  0 Pid {process.pid:6} on {process.host:>10} "
            f"device {device:2} [{gpu_address(device)[:-2]}] {hardware.gpu}"
        )


def _print_table(
    collective: str, sizes: list[int], ranks: int, peak: float, flags: dict[str, str]
) -> None:
    data_type = flags["-d"] if flags.get("-d") in _ELEMENT_BYTES else "float"
    share = (ranks - 1) / ranks
    factor = 2 * share if collective == "all_reduce" else 1 if collective in _UNDIVIDED else share
    columns = "     time   algbw   busbw #wrong"
    print(f"#\n#{'out-of-place':>74}{'in-place':>31}")
    print(f"#       size         count      type   redop    root{columns}{columns}")
    parts, figures = 1 if collective in _UNDIVIDED else ranks, []
    wrong = "N/A" if flags.get("-c") == "0" else "0"
    reduction = "sum" if "reduce" in collective else "none"
    for asked in sizes:
        size = asked if parts == 1 else asked // parts // 16 * 16 * parts
        time_us = _LATENCY_US + size * factor / peak / 1e3
        algbw = size / time_us / 1e3
        figures.append(algbw * factor)
        group = f"{time_us:9.1f}{algbw:8.2f}{algbw * factor:8.2f}{wrong:>7}"
        count = size // parts // _ELEMENT_BYTES[data_type]
        print(f"{size:12}{count:14}{data_type:>10}{reduction:>8}{-1:8}{group}{group}")
    print("# Out of bounds values : 0 OK")
    print(f"# Avg bus bandwidth    : {sum(figures) / max(len(figures), 1):g} \n#")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
