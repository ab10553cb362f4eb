"""Times every page of the console, and every read of the API, on a large state while a run is going.

Usage: console.py TRANSSHIP [--postgres URL]. With PostgreSQL it needs psql.
"""

import argparse
import html
import http.client
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from tools import HERE, Bench, expect, run

TARGET_MS, BUSY_ROWS, DATABASE = 100, 1_000_000, "transship_bench_console"
TEMPLATES = HERE.parent / "crates" / "transship-server" / "console" / "pages"
E = "/api/environments/default"
# These make a file, or sign in elsewhere.
NOT_PAGES = re.compile(r"/(file|workbook|report|oidc/\w+)(\?|$)")
PROJECT = """
mappings: {file: "mappings/${run:env}.xlsx", lists: {stages: {allowed: [New, Hired]}}, flags: {all: true}}
vars: {busy: "busy-*.csv"}
pipelines:
  nightly:
    schedule: "0 0 1 1 *"
    steps:
      land: {from: people.csv, to: store.raw, key: id}
      keep: {from: store.raw, to: kept.sqlite, streams: {people: {records: true}}}
  bad: {steps: {check: {from: bad.csv, to: good.csv, columns: {age: integer}, on_error: reject}}}
  migrate:
    steps:
      trial: {from: store.raw, to: trial.sqlite, map: {stage: stages}, sample: {root: people, top: 20}}
      load: {from: store.raw, to: live.sqlite, approve: true}
  busy: {steps: {copy: {from: "${var:busy}", to: busy.parquet, mode: replace}}}
"""
# Each copies the first row of its table.
NUMBERS = "with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < {count})"
COPIED = {
    "runs": "environment, pipeline, started, status, summary, job",
    "jobs": "environment, pipeline, lane, kind, subject, work, asker, retries, retry_delay, status, created, started, "
    "ended, due, tries, run, progress",
}


class Client:
    """One connection that stays open, as a browser's does."""

    def __init__(self, address: str, headers: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection(address)
        self.headers = headers

    def send(self, path: str, body: object = None) -> tuple[http.client.HTTPResponse, str]:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        self.connection.request(method, path, content, {"Content-Type": "application/json", **self.headers})
        response = self.connection.getresponse()
        return response, response.read().decode(errors="replace")

    def json(self, path: str, body: object = None) -> Any:
        response, text = self.send(path, body)
        if response.status >= 300:
            sys.exit(f"{path} answers {response.status}: {text}")
        return json.loads(text)

    def run(self, pipeline: str) -> str:
        job = self.json(f"{E}/pipelines/{pipeline}/runs", {})
        while not job["ended"]:
            time.sleep(0.1)
            job = self.json(f"{E}/jobs/{job['id']}")
        return str(job["status"])

    def milliseconds(self, path: str) -> float:
        started = time.perf_counter()
        expect(f"the status of {path}", self.send(path)[0].status, 200)
        return (time.perf_counter() - started) * 1000


def write_project(folder: Path, options: argparse.Namespace, state: str | None) -> None:
    customers = ", ".join(f"customer{number}: {{}}" for number in range(options.environments))
    (folder / "transship.yaml").write_text(f"state: {json.dumps(state)}\nenvironments: {{{customers}}}{PROJECT}")
    for name, header, row, count in [
        ("people.csv", "id,name,stage", "{0},Person {0},New\n", 10_000),
        ("bad.csv", "id,name,age", "{0},Person {0},about {0}\n", options.rejects),
        ("busy.csv", "id,name,total", "{0},Person {0},{0}.25\n", options.busy_rows),
    ]:
        with (folder / name).open("w") as file:
            file.write(f"{header}\n")
            file.writelines(map(row.format, range(count)))
    for number in range(40):
        os.link(folder / "busy.csv", folder / f"busy-{number}.csv")


def multiply_history(folder: Path, options: argparse.Namespace) -> None:
    prefix = "_transship_state_" if options.postgres else ""
    for table, columns in COPIED.items():
        copies = f"{NUMBERS.format(count=options.runs)} select {columns} from {prefix}{table}, numbers where id = 1"
        statement = f"insert into {prefix}{table} ({columns}) {copies}"
        if options.postgres:
            Bench(options).psql(DATABASE, statement, "analyze")
        else:
            with closing(sqlite3.connect(folder / ".transship" / "state.sqlite", timeout=60)) as state, state:
                state.execute(statement)


@contextmanager
def serving(transship: Path, folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the address, and the headers of the administrator's session."""
    command = [str(transship), "serve", "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            ready = json.loads(server.stdout.readline() if server.stdout else "")
            form = {"token": ready["setup"].split("token=")[1], "name": "admin", "password": os.urandom(12).hex()}
            response, session = Client(ready["listen"], {}).send("/api/setup", form)
            cookie = response.headers["set-cookie"].split(";")[0]
            yield ready["listen"], {"Cookie": cookie, "X-CSRF-Token": json.loads(session)["csrf_token"]}
        finally:
            server.terminate()


def kind_of(url: str) -> str:
    parts = urlsplit(url)
    return re.sub(r"\d+", "N", parts.path) + "".join(f" {key}" for key in sorted(parse_qs(parts.query)))


def links(page: str) -> Iterator[str]:
    return map(html.unescape, re.findall(r'<a [^>]*href="([^"]*)', page))


def pages(client: Client) -> list[str]:
    """One address of each kind that links lead to, in the environment that has the data."""
    found, queue = {}, ["/", *(f"/environments/default/steps/migrate.load/{page}" for page in ["report", "undo"])]
    for url in queue:
        if kind_of(url) in found or NOT_PAGES.search(url) or "/customer" in url or url.startswith("/api/"):
            continue
        response, text = client.send(url)
        if response.status >= 400:
            sys.exit(f"{url} answers {response.status}")
        if response.status == 200:
            found[kind_of(url)] = url
            queue.extend(link.split("#")[0] for link in links(text) if link.startswith("/"))
    for template in TEMPLATES.rglob("*.html"):
        path = re.sub(r"\{\w+\}", "[^/]+", str(template.relative_to(TEMPLATES).with_suffix("")))
        if path not in ["home", "setup", "sign-in"] and not any(
            re.fullmatch(f"/{path}", urlsplit(url).path) for url in found.values()
        ):
            print(f"no link leads to {template.relative_to(TEMPLATES)}", file=sys.stderr)
    return list(found.values())


def reads(client: Client, options: argparse.Namespace) -> list[str]:
    names = {"env": "default", "pipeline": "nightly", "id": "1", "step": "trial", "list": "stages", "stream": "people"}
    stream = client.json(f"{E}/streams")["streams"][0]["name"]
    special = {f"{E}/streams/people": f"{E}/streams/{stream}", f"{E}/steps/trial/approval": f"{E}/steps/load/approval"}
    special[f"{E}/records/people/record"] = f"{E}/records/people/record?key=7"
    paths = [path for path, item in client.json("/api/openapi.json")["paths"].items() if "get" in item]
    urls = [re.sub(r"\{(\w+)\}", lambda name: names.get(name[1], "1"), path) for path in paths]
    urls = [special.get(url, url) for url in urls if not NOT_PAGES.search(url)]
    middle = options.runs // 2
    urls += [f"{E}/runs?before={middle}", f"{E}/runs?pipeline=bad", f"{E}/jobs?pipeline=bad&before={middle}"]
    refused = [url for url in urls if client.send(url)[0].status != 200]
    print("".join(f"nothing to read at {url}\n" for url in refused), end="", file=sys.stderr)
    return [url for url in urls if url not in refused]


def measure(client: Client, runner: Client, urls: list[str], rounds: int) -> dict[str, list[float]]:
    is_over, statuses = threading.Event(), set()

    def keep_running() -> None:
        while not is_over.is_set():
            statuses.add(runner.run("busy"))

    thread = threading.Thread(target=keep_running)
    thread.start()
    times: dict[str, list[float]] = {url: [] for url in urls}
    try:
        for _ in range(rounds):
            for url in urls:
                while client.json(f"{E}/pipelines/busy")["state"] != "running":
                    time.sleep(0.05)
                times[url].append(client.milliseconds(url))
    finally:
        is_over.set()
        thread.join()
    expect("how the busy runs ended", statuses, {"done"})
    return {url: sorted(own) for url, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("--postgres", help="keep the state at a URL such as postgres://user:password@127.0.0.1:5432")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--rejects", type=int, default=1_000_000)
    parser.add_argument("--environments", type=int, default=20)
    parser.add_argument("--busy-rows", type=int, default=BUSY_ROWS)
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
        write_project(folder, options, Bench(options).fresh_database(DATABASE) if options.postgres else None)
        with serving(options.transship, folder) as session:
            client = Client(*session)
            expect("the first runs", [client.run("nightly"), client.run("migrate")], ["done", "waiting"])
            run(options.transship, "run", "bad", folder=folder, code=3)
            multiply_history(folder, options)
            client = Client(*session)
            counts = [item["count"] for item in client.json("/api/waiting")["waiting"] if item["kind"] == "rejects"]
            expect("the rejects", counts, [options.rejects])
            groups = {"pages": pages(client), "API reads": reads(client, options)}
            times = measure(client, Client(*session), [url for urls in groups.values() for url in urls], options.rounds)
    high = {url: own[(len(own) * 95 - 1) // 100] for url, own in times.items()}
    print("median ms  95th ms")
    for url, own in times.items():
        print(f"{own[len(own) // 2]:9.1f} {high[url]:8.1f}  {url}")
    for group, urls in groups.items():
        slowest, middle = max(urls, key=high.__getitem__), sorted(high[url] for url in urls)[len(urls) // 2]
        print(f"{len(urls)} {group}: the middle one takes {middle:.0f} ms, the slowest {high[slowest]:.0f}: {slowest}")
    if max(high.values()) > TARGET_MS:
        sys.exit(f"the target of {TARGET_MS} ms is missed")


if __name__ == "__main__":
    main()
