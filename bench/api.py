"""Times extraction from a local API beside dlt's REST source: api.py TRANSSHIP. Both write Parquet."""

import asyncio
import functools
import json
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from tools import HERE, expect_file, timed

PORT = 18417
URL = f"http://127.0.0.1:{PORT}"
PAGE, CHILDREN = 100, 20
# Milliseconds of latency, and the rows to read with it.
SIZES = {0: 60_000, 50: 10_000}
# Each shape's streams, for transship and for dlt. The last is `rows`.
SHAPES: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "links": ({"rows": {"get": "links"}}, [{"name": "rows", "endpoint": {"path": "links"}}]),
    "numbered pages": (
        {"rows": {"get": "pages", "paginate": {"page": "page"}}},
        [
            {
                "name": "rows",
                "endpoint": {"path": "pages", "paginator": {"type": "page_number", "base_page": 1, "total_path": None}},
            }
        ],
    ),
    "child streams": (
        {"jobs": {"get": "jobs"}, "rows": {"get": "children/{jobs.id}"}},
        [
            {"name": "jobs", "endpoint": {"path": "jobs"}},
            {"name": "rows", "parallelized": True, "endpoint": {"path": "children/{resources.jobs.id}"}},
        ],
    ),
}


@functools.cache
def body(start: int, end: int) -> bytes:
    rows = [
        {
            "id": n,
            "name": f"Candidate {n}",
            "email": f"c{n}@example.com",
            "updated_at": f"2024-01-{n % 28 + 1:02}T10:{n % 60:02}:00Z",
            "active": n % 3 > 0,
            "score": n % 1000 / 10,
            "address": {"city": f"City {n % 500}", "zip": f"{n % 99999:05}"},
            "summary": f"Applied for job {n % 700} and was referred by a colleague. " * 3,
        }
        for n in range(start, end)
    ]
    return json.dumps(rows).encode()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        while (await reader.readline()).strip():
            pass
        target = urlsplit(line.split()[1].decode())
        _, latency, kind, *parent = target.path.split("/")
        page = int(dict(parse_qsl(target.query)).get("page", 1))
        total = SIZES[int(latency)] // (CHILDREN if kind == "jobs" else 1)
        start, size = (int(parent[0]) * CHILDREN, CHILDREN) if parent else ((page - 1) * PAGE, PAGE)
        content = body(start, min(start + size, total))
        has_next = kind in ("links", "jobs") and start + size < total
        link = f'Link: <{URL}{target.path}?page={page + 1}>; rel="next"\r\n' if has_next else ""
        await asyncio.sleep(int(latency) / 1000)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n{link}\r\n"
        writer.write(head.encode() + content)
    writer.close()


async def listen() -> None:
    await (await asyncio.start_server(serve, "127.0.0.1", PORT)).serve_forever()


def main(binary: Path) -> None:
    threading.Thread(target=asyncio.run, args=[listen()], daemon=True).start()
    for size in (PAGE, CHILDREN):
        for start in range(0, max(SIZES.values()), size):
            body(start, start + size)
    print("| Shape | Latency | Rows | transship | dlt | Speed |\n|---|---|---|---|---|---|")
    for latency, rows in SIZES.items():
        for shape, (streams, resources) in SHAPES.items():
            with tempfile.TemporaryDirectory() as name:
                folder, url = Path(name), f"{URL}/{latency}/"
                step = {"from": {"url": url, "streams": streams}, "to": "out/"}
                (folder / "transship.yaml").write_text(json.dumps({"pipelines": {"p": {"steps": {"s": step}}}}))
                ours = timed(binary, "run", folder=folder)
                theirs = timed(sys.executable, HERE / "peer_api.py", url, json.dumps(resources), folder=folder)
                for output in ("out", "dlt/out"):
                    expect_file(folder / output / "rows/*.parquet", rows)
            speed = theirs.seconds / ours.seconds
            print(f"| {shape} | {latency} ms | {rows:,} | {ours} | {theirs} | {speed:.1f}x |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
