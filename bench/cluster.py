"""Times copies and SQL here and on one and two executors, each pinned to a core: cluster.py TRANSSHIP FOLDER.

The binary needs the feature `cluster`. It also needs taskset and GNU time.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import inputs
from tools import Bench, expect, run

SENDERS = f"SELECT id, {inputs.word(1)} AS town FROM range(300000) AS numbers(id)"
BY_SENDER = "select sender, count(*) as shipments, sum(value) as value from shipments group by 1"
WITH_TOWN = "select s.*, t.town from shipments s join senders t on t.id = s.sender"
WITH_ITSELF = "select a.id, a.remark, b.value from shipments a join shipments b on b.id = a.id + 1"
JOBS = {
    "CSV to Parquet": ["--stream", "shipments"],
    "Aggregate": ["--sql", BY_SENDER, "--as", "shipments"],
    "Join with a small table": ["--sql", WITH_TOWN, "--as", "shipments"],
    "Join of two large tables": ["--sql", WITH_ITSELF, "--as", "shipments"],
}
DIGEST = "SELECT count(*), sum(hash(t)) FROM '{}/shipments/*.parquet' t"


class Cluster(NamedTuple):
    flags: list[str]
    # The scheduler's, and then the executors'.
    processes: list[int]


class Timing(NamedTuple):
    seconds: float
    # The coordinator's, and then those of the cluster's processes.
    cpu: list[float]


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def started(command: list[str], ready: str) -> Iterator[tuple[int, str]]:
    """Gives the process's id, and what matches `ready` in its first line."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            found = re.search(ready, line) or sys.exit(f"a process did not start: {line}")
            yield process.pid, found[0]
        finally:
            process.terminate()


def start_cluster(stack: ExitStack, options: argparse.Namespace, cores: list[int]) -> Cluster:
    command = [str(options.transship), "cluster"]
    scheduler, url = stack.enter_context(started([*command, "scheduler", "--listen", "0"], r"http://\S+"))
    executor = [*command, "executor", "--scheduler", url, "--threads", "1", "--memory", options.memory]
    pinned = [stack.enter_context(started(["taskset", "-c", str(core), *executor], "joined"))[0] for core in cores]
    return Cluster(["--cluster", url], [scheduler, *pinned])


def time_copy(command: list[str], output: Path, cluster: Cluster) -> Timing:
    shutil.rmtree(output, ignore_errors=True)
    os.sync()
    before, begun = [cpu_seconds(process) for process in cluster.processes], time.perf_counter()
    done = run("time", "-f", "%U %S", *command, *cluster.flags)
    seconds = time.perf_counter() - begun
    spent = [cpu_seconds(process) - earlier for process, earlier in zip(cluster.processes, before, strict=True)]
    return Timing(seconds, [sum(map(float, done.stderr.split()[-2:])), *spent])


def prepare(options: argparse.Namespace) -> Path:
    bench = Bench(options)
    shipments, folder = bench.input("shipments.csv"), bench.kept("cluster")
    if not folder.exists():
        folder.mkdir()
        os.link(shipments, folder / shipments.name)
        duckdb.execute(f"COPY ({SENDERS}) TO ?", [str(folder / "senders.csv")])
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("folder", type=lambda path: Path(path).resolve(), help="where the inputs are kept")
    parser.add_argument("--scale", type=float, default=4, help="1 is two million rows")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", default="1GiB", help="of each process")
    parser.add_argument("--only", default="", help="a part of a job's name")
    options = parser.parse_args()
    source, output = prepare(options), options.folder / "cluster-out"
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    print(f"{(source / 'shipments.csv').stat().st_size / 1e6:.0f} MB of CSV")
    print("| Job | Local | One executor | Two | Two against one | Two against local | CPU, one | CPU, two | Peak |")
    for name, flags in {name: flags for name, flags in JOBS.items() if options.only in name}.items():
        command = [str(options.transship), "copy", f"{source}/", f"{output}/", "--memory", options.memory, *flags]
        with ExitStack() as stack:
            ways = [Cluster([], []), start_cluster(stack, options, cores[:1]), start_cluster(stack, options, cores)]
            timings: list[list[Timing]] = [[] for _ in ways]
            digests = set()
            for _ in range(options.runs):
                for way, own in zip(ways, timings, strict=True):
                    own.append(time_copy(command, output, way))
                    digests.add(duckdb.sql(DIGEST.format(output)).fetchall()[0])
            expect(f"the number of different results of {name!r}", len(digests), 1)
            peak = max(map(peak_mb, ways[2].processes[1:]))
        local, one, two = (sorted(own)[len(own) // 2] for own in timings)
        cells = [f"{timing.seconds:.2f} s" for timing in (local, one, two)]
        cells += [f"{one.seconds / two.seconds:.2f}x the speed", f"{two.seconds / local.seconds:.2f}x the time"]
        cells += [", ".join(f"{seconds:.2f}" for seconds in timing.cpu) for timing in (one, two)]
        print(f"| {name} | {' | '.join(cells)} | {peak:.0f} MB |", flush=True)
    shutil.rmtree(output)


if __name__ == "__main__":
    main()
