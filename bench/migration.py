"""Times a whole migration on the demo's services at scale: migration.py TRANSSHIP [FOLDER] [--candidates N]."""

import argparse
import asyncio
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import duckdb
import openpyxl
from tools import Figures, expect, timed

WAITING = 4
CHOICES = {"Phone screen": "Screen", "On-site interview": "Interview", "Offer sent": "Offer"}
# Requests a second with the live account's latency, and how long a load under such a limit takes.
RATES, THROTTLED_SECONDS = [(200, 0), (200, 0.1), (2000, 0)], 10
# A candidate without a file comes with a note and 1.25 applications.
RECORDS_PER_CANDIDATE = 3.25


@contextmanager
def serving(binary: Path, folder: Path) -> Iterator[None]:
    with subprocess.Popen([binary, "demo", "--services"], cwd=folder, stderr=subprocess.PIPE, text=True) as services:
        try:
            started = any("services are at" in line for line in services.stderr or [])
            expect("that the services have started", started, True)
            yield
        finally:
            services.kill()


def delayed(port: int, seconds: float) -> int:
    """Gives a port that leads to this one, but holds back each reply."""

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        while data := await reader.read(1 << 16):
            await asyncio.sleep(delay)
            writer.write(data)
        writer.close()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, requests, 0), pump(replies, writer, seconds), return_exceptions=True)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def resize(folder: Path, candidates: int, files: int, rate: int | None, latency: float) -> str:
    """Sets the services' size and limit, and the project's `rate`. Gives their URL."""
    path, project = folder / "services/settings.json", folder / "transship.yaml"
    settings = json.loads(path.read_text()) | {"candidates": candidates, "files": files, "rate": rate}
    path.write_text(json.dumps(settings))
    project.write_text(re.sub(r"rate: \S+", f"rate: {rate}/s" if rate else "rate: null", project.read_text()))
    if latency:
        live = f"http://127.0.0.1:{delayed(settings['port'], latency)}/live/"
        project.write_text(project.read_text().replace("${var:services}/live/", live))
    return f"http://127.0.0.1:{settings['port']}"


def fill_workbook(path: Path) -> None:
    book = openpyxl.load_workbook(path)
    for source, _, _, choice, *_ in book["stages"].iter_rows():
        choice.value = CHOICES.get(source.value, choice.value)
    book.save(path)


def migrate(
    binary: Path, within: Path, candidates: int, files: int, rate: int | None, latency: float = 0
) -> tuple[dict[str, Figures], Any]:
    """Gives each stage's figures, and what the live account has and was asked, by its own count."""
    with tempfile.TemporaryDirectory(dir=within) as name:
        folder = Path(name)
        with serving(binary, folder):
            url = resize(folder, candidates, files, rate, latency)

        def step(name: str, code: int = 0) -> Figures:
            return timed(binary, "run", "--step", name, folder=folder, code=code)

        with serving(binary, folder):
            stages = {"Extract": step("extract"), "Workbook": step("shape", WAITING)}
            fill_workbook(folder / "mappings/default.xlsx")
            stages |= {"Shape": step("shape"), "Sample": step("trial")}
            stages |= {"Approve": timed(binary, "approve", "load", folder=folder), "Load": step("load")}
            with urlopen(f"{url}/totals") as reply:
                totals = json.load(reply)
    expect("what the live account has", totals["live"]["has"], totals["old"]["has"])
    return stages, totals["live"]


def unthrottled(binary: Path, within: Path, candidates: int) -> None:
    for size, files in [(candidates, candidates), (candidates, 0), (candidates * 10, 0)]:
        stages, live = migrate(binary, within, size, files, None)
        if files:
            print(
                "| Candidates | Files | Records |",
                " | ".join(stages),
                "| In all |\n" + "|---" * (len(stages) + 4) + "|",
            )
        total = Figures(sum(own.seconds for own in stages.values()), max(own.peak_mb for own in stages.values()))
        times = " | ".join(f"{own.seconds:.1f} s" for own in stages.values())
        records = sum(live["has"]["records"].values())
        print(
            f"| {size:,} | {files:,} | {records:,} | {times} | {total.seconds:.1f} s, {total.peak_mb:.0f} MB |",
            flush=True,
        )


def throttled(binary: Path, within: Path) -> None:
    print(
        "\n| Limit | Latency | Requests | Of the limit | Most in any second | Answered 429 |\n|---|---|---|---|---|---|"
    )
    for rate, latency in RATES:
        _, live = migrate(binary, within, int(rate * THROTTLED_SECONDS / RECORDS_PER_CANDIDATE), 0, rate, latency)
        requests, seconds, most, refused = map(
            live["traffic"].get, ["requests", "seconds", "most_in_a_second", "refused"]
        )
        print(
            f"| {rate:,}/s | {latency * 1000:.0f} ms | {requests:,} | {(requests - 1) / seconds / rate:.1%} | {most:,} | {refused} |",
            flush=True,
        )


def sampled(binary: Path, within: Path) -> None:
    """Chooses 20 jobs from Parquet files, by their applications and the notes on those."""
    print("\n| Rows | References | Sample |\n|---|---|---|")
    for scale in (1_000, 10_000):
        jobs, candidates, applications = scale * 10, scale * 200, scale * 400
        streams = {
            "jobs": (jobs, {}),
            "candidates": (candidates, {}),
            "applications": (applications, {"jobs": jobs, "candidates": candidates}),
            "notes": (applications, {"applications": applications}),
        }
        with tempfile.TemporaryDirectory(dir=within) as name:
            folder = Path(name)
            (folder / "in").mkdir()
            for stream, (rows, parents) in streams.items():
                refs = "".join(f", (hash(id, '{to}') % {count})::BIGINT AS {to}_id" for to, count in parents.items())
                duckdb.sql(f"COPY (SELECT id{refs} FROM range({rows}) t(id)) TO '{folder}/in/{stream}.parquet'")
            options = {stream: {"refs": {f"{to}_id": to for to in own}} for stream, (_, own) in streams.items()}
            step = {"from": "in/", "to": "out/", "streams": options, "sample": {"root": "jobs", "top": 20}}
            (folder / "transship.yaml").write_text(json.dumps({"pipelines": {"p": {"steps": {"s": step}}}}))
            figures = timed(binary, "run", folder=folder)
            expect("the jobs", duckdb.sql(f"SELECT count(*) FROM '{folder}/out/jobs/*.parquet'").fetchall(), [(20,)])
        print(f"| {jobs + candidates + applications * 2:,} | {applications * 3:,} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, nargs="?", default=tempfile.gettempdir(), help="needs 4 GB of room")
    parser.add_argument("--candidates", type=int, default=60_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as configuration:
        # The master key is made for this run alone.
        os.environ["XDG_CONFIG_HOME"] = configuration
        unthrottled(options.binary.resolve(), options.folder, options.candidates)
        throttled(options.binary.resolve(), options.folder)
        sampled(options.binary.resolve(), options.folder)


if __name__ == "__main__":
    main()
