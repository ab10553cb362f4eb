"""Times a relay through RabbitMQ beside a bare one: queues.py TRANSSHIP AMQP_URL.

Both take persistent messages of 1 KB, publish them with confirms, and acknowledge only what is confirmed.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from tools import expect, timed

MESSAGES, ROUNDS, AHEAD = 30_000, 3, 4096
IN, OUT = "transship-bench-in", "transship-bench-out"
PERSISTENT = pika.BasicProperties(delivery_mode=2, headers={"traceparent": "00-" + "a" * 32 + "-" + "b" * 16 + "-01"})


def fill(channel: Any, count: int) -> None:
    for queue in (IN, OUT):
        channel.queue_delete(queue)
        channel.queue_declare(queue, durable=True)
    for number in range(count):
        channel.basic_publish("", IN, json.dumps({"id": number, "text": "x" * 1000}), PERSISTENT)
    while channel.queue_declare(IN, passive=True).method.message_count < count:
        time.sleep(0.1)


def bare_relay(url: str) -> float:
    """Keeps many messages under way, since one that waited for each confirm would be far slower."""
    loop, started, unconfirmed = asyncio.new_event_loop(), time.perf_counter(), set[int]()
    published, acknowledged = 0, 0

    def relay(channel: Any) -> None:
        def deliver(_: Any, __: Any, properties: Any, body: bytes) -> None:
            nonlocal published
            published += 1
            unconfirmed.add(published)
            channel.basic_publish("", OUT, body, properties, mandatory=True)

        def confirm(frame: Any) -> None:
            nonlocal acknowledged
            before, last = acknowledged, frame.method.delivery_tag
            unconfirmed.difference_update(range(before + 1, last + 1) if frame.method.multiple else [last])
            while acknowledged < published and acknowledged + 1 not in unconfirmed:
                acknowledged += 1
            if acknowledged > before:
                channel.basic_ack(acknowledged, multiple=True)
            if acknowledged == MESSAGES:
                channel.connection.close()

        channel.confirm_delivery(confirm)
        channel.basic_qos(prefetch_count=AHEAD)
        channel.basic_consume(IN, deliver)

    AsyncioConnection(
        pika.URLParameters(url),
        on_open_callback=lambda connection: connection.channel(on_open_callback=relay),
        on_close_callback=lambda *_: loop.stop(),
        custom_ioloop=loop,
    )
    loop.run_forever()
    return time.perf_counter() - started


def main(transship: str, url: str) -> None:
    channel = pika.BlockingConnection(pika.URLParameters(url + "?heartbeat=0")).channel()
    copy = [transship, "copy", url, url, "--stream", IN, "--as", OUT, "--drain"]
    relays: dict[str, Callable[[], float]] = {
        "bare pika": lambda: bare_relay(url),
        "transship": lambda: timed(*copy).seconds,
        "transship, with SQL": lambda: timed(*copy, "--sql", f'select id + 1 as id, text from "{IN}"').seconds,
    }
    seconds: dict[str, list[float]] = {name: [] for name in relays}
    for name, relay in list(relays.items()) * ROUNDS:
        fill(channel, MESSAGES)
        seconds[name].append(relay())
        counts = [channel.queue_declare(queue, passive=True).method.message_count for queue in (IN, OUT)]
        expect(f"the messages in and out of {name}", counts, [0, MESSAGES])
    print("| Relay | Messages a second | Of the bare relay's |\n|---|---|---|")
    for name, own in seconds.items():
        share = statistics.median(seconds["bare pika"]) / statistics.median(own)
        print(f"| {name} | {MESSAGES / statistics.median(own):,.0f} | {share:.0%} |")
    for queue in (IN, OUT):
        channel.queue_delete(queue)


if __name__ == "__main__":
    main(*sys.argv[1:])
