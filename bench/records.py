"""Times kept records: records.py TRANSSHIP [--amqp URL] [rate|scale|relay|latency]...

`scale` needs about 12 GB of temporary space, and `relay` and `latency` a RabbitMQ.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from tools import expect, timed

LOAD = 2000
FIXES = 1000


def record(number: int, size: int, version: int = 0) -> str:
    start = f'{{"id":"hr-{number}","version":{version},"state":"OH","sponsors":[{{"name":"n{number % 541}"}}],"text":"'
    return start + "x" * (size - len(start) - 2) + '"}'


def project(folder: Path, source: str, to: str, stream: str, options: dict[str, Any]) -> None:
    step = {"from": source, "to": to, "streams": {stream: {"key": "id", **options}}}
    (folder / "transship.yaml").write_text(json.dumps({"pipelines": {"p": {"steps": {"s": step}}}}))


def scrape(transship: str, folder: Path, numbers: range, size: int, version: int = 0) -> str:
    """Nothing leaves before all is in the state and synced, so the first byte of output marks that time."""
    project(folder, "scraped.jsonl", "-", "scraped", {"records": True})
    with (folder / "scraped.jsonl").open("w") as file:
        file.writelines(record(number, size, version) + "\n" for number in numbers)
    os.sync()
    started = time.perf_counter()
    command = ["time", "-f", "%M", transship, "run", "-q"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout and run.stderr
        run.stdout.peek(1)  # type: ignore[attr-defined]
        kept = time.perf_counter() - started
        lines = subprocess.run(["wc", "-l"], stdin=run.stdout, capture_output=True, check=True).stdout
        whole, errors = time.perf_counter() - started, run.stderr.read()
    expect(f"the exit code ({errors.decode()})", run.returncode, 0)
    peak = int(errors.split()[-1]) / 1024
    # Reading the first byte has taken the lines of one buffer.
    expect("whether all records left", len(numbers) - int(lines) <= 8192 // size + 1, True)
    count = len(numbers)
    return f"{count / kept:,.0f}/s into the state, {count / whole:,.0f}/s with sending them on, {peak:.0f} MB"


def rate(transship: str, folder: Path, _: str) -> None:
    numbers = range(1_000_000)
    print("1 million new records of 1 KB:", scrape(transship, folder, numbers, 1000))
    print("the same, all changed:", scrape(transship, folder, numbers, 1000, version=1))


def scale(transship: str, folder: Path, _: str) -> None:
    for what, numbers, version in [
        ("1 million new records of 200 bytes", range(1_000_000), 0),
        ("19 million more", range(1_000_000, 20_000_000), 0),
        ("1 million more", range(20_000_000, 21_000_000), 0),
        ("1 million of them changed", range(0, 20_000_000, 20), 1),
    ]:
        print(f"{what}:", scrape(transship, folder, numbers, 200, version), flush=True)


def channel_of(url: str) -> Any:
    import pika

    return pika.BlockingConnection(pika.URLParameters(url)).channel()


def relay(transship: str, folder: Path, url: str) -> None:
    from queues import IN, MESSAGES, OUT, ROUNDS, bare_relay, fill

    channel, seconds = channel_of(url + "?heartbeat=0"), list[tuple[float, float]]()
    for number in range(ROUNDS):
        (own := folder / str(number)).mkdir()
        project(own, url, url, IN, {"as": OUT, "records": True})
        fill(channel, MESSAGES)
        bare = bare_relay(url)
        fill(channel, MESSAGES)
        seconds.append((bare, timed(transship, "run", "--drain", "--project", str(own)).seconds))
        expect("the results", channel.queue_declare(OUT, passive=True).method.message_count, MESSAGES)
    for queue in (IN, OUT):
        channel.queue_delete(queue)
    bare, kept = (MESSAGES / statistics.median(own) for own in zip(*seconds, strict=True))
    print(f"from queue to queue: {kept:,.0f}/s, which is {kept / bare:.0%} of a bare relay's {bare:,.0f}/s")


def publish(url: str, queue: str, bodies: Any, per_second: float) -> None:
    import pika

    channel, started = channel_of(url), time.time()
    for count, body in enumerate(bodies()):
        if (ahead := started + count / per_second - time.time()) > 0:
            time.sleep(ahead)
        channel.basic_publish("", queue, body.replace("NOW", str(time.time())), pika.BasicProperties(delivery_mode=2))
    channel.connection.close()


def latency(transship: str, folder: Path, url: str) -> None:
    """From a fix's publishing to the arrival of its result, among scrapes that all leave too."""
    channel = channel_of(url)
    scraped, fixes, bills = queues = [f"{name}-{uuid.uuid4().hex[:8]}" for name in ("scraped", "fixes", "bills")]
    for queue in queues:
        channel.queue_declare(queue, durable=True)
    project(folder, url, url, scraped, {"as": bills, "records": {"commands": fixes}})
    for number in range(FIXES):
        channel.basic_publish("", scraped, record(number, 1000))
    command = '{"id":"c-%d","op":"fix","keys":["hr-%d"],"merge":{"sent":NOW}}'
    senders = [
        (url, scraped, lambda: (record(FIXES + number, 1000) for number in range(LOAD * FIXES // 50)), LOAD),
        (url, fixes, lambda: (command % (number, number) for number in range(FIXES)), 50),
    ]
    publishers = [multiprocessing.get_context("fork").Process(target=publish, args=own) for own in senders]
    waits: list[float] = []
    with subprocess.Popen([transship, "run", "-q"], cwd=folder) as run:
        try:
            for count, (_, _, body) in enumerate(channel.consume(bills, auto_ack=True, inactivity_timeout=20), 1):
                expect("whether messages keep coming", body is not None, True)
                if count == FIXES:
                    # Past the step's start, where scrapes may go first.
                    time.sleep(1)
                    for publisher in publishers:
                        publisher.start()
                if b'"sent"' in body:
                    waits.append((time.time() - json.loads(body)["sent"]) * 1000)
                if len(waits) == FIXES:
                    break
            for publisher in publishers:
                publisher.join()
        finally:
            stopped = time.perf_counter()
            run.terminate()
    stop = time.perf_counter() - stopped
    for queue in queues:
        channel.queue_delete(queue)
    cuts = statistics.quantiles(waits, n=100)
    print(
        f"a fix among {LOAD} scrapes/s: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms; stop {stop:.2f} s"
    )


def main() -> None:
    parts = {part.__name__: part for part in (rate, scale, relay, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=os.path.abspath)
    parser.add_argument("parts", nargs="*", default="rate", choices=parts)
    parser.add_argument("--amqp", default="amqp://127.0.0.1")
    options = parser.parse_args()
    for name in [options.parts] if isinstance(options.parts, str) else options.parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CONFIG_HOME"] = folder
            parts[name](options.transship, Path(folder), options.amqp)


if __name__ == "__main__":
    main()
