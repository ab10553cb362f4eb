"""The other end of a broker, through pika or librdkafka. $BUS names it.

peer.py put NAME       sends a message for each JSON line: body or hex, and id, key and headers
peer.py take NAME [N]  prints the same of all that are there, once there are N
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]
BUS = os.environ["BUS"]


def body_of(message: Message) -> bytes:
    return bytes.fromhex(message["hex"]) if "hex" in message else str(message["body"]).encode()


def shown(body: bytes) -> Message:
    return {"body": body.decode(errors="replace"), "hex": body.hex()}


class Rabbit:
    def __init__(self, name: str) -> None:
        import pika

        self.pika, self.name = pika, name
        self.channel = pika.BlockingConnection(pika.URLParameters(BUS)).channel()
        try:
            self.channel.queue_declare(name, passive=True)
        except pika.exceptions.ChannelClosedByBroker:
            self.channel = pika.BlockingConnection(pika.URLParameters(BUS)).channel()
            self.channel.queue_declare(name, durable=True, arguments=json.loads(os.environ.get("ARGUMENTS", "{}")))

    def put(self, messages: list[Message]) -> None:
        self.channel.tx_select()
        for message in messages:
            properties = self.pika.BasicProperties(
                delivery_mode=2,
                message_id=message.get("id"),
                headers=message.get("headers"),
                correlation_id=message.get("correlation_id"),
            )
            self.channel.basic_publish("", self.name, body_of(message), properties)
        self.channel.tx_commit()

    def take(self) -> Iterator[Message | None]:
        for _, own, body in self.channel.consume(self.name, auto_ack=True, inactivity_timeout=0.3):
            yield own and {
                "id": own.message_id,
                "headers": own.headers or {},
                "correlation_id": own.correlation_id,
                "is_persistent": own.delivery_mode == 2,
                **shown(body),
            }


class Kafka:
    def __init__(self, name: str) -> None:
        import confluent_kafka

        self.kafka, self.name, self.settings = confluent_kafka, name, {"bootstrap.servers": BUS.split("://")[1]}

    def put(self, messages: list[Message]) -> None:
        own = {"partitioner": "murmur2_random", "compression.type": os.environ.get("COMPRESSION", "lz4")}
        producer = self.kafka.Producer({**self.settings, **own})
        for message in messages:
            headers = {**message.get("headers", {}), **({"message_id": message["id"]} if "id" in message else {})}
            # Without a key, one partition keeps their order.
            place = {"key": message["key"]} if "key" in message else {"partition": 0}
            producer.produce(self.name, body_of(message), headers=headers, **place)
        assert producer.flush(30) == 0

    def take(self) -> Iterator[Message | None]:
        quick = {"group.id": "peer", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
        consumer = self.kafka.Consumer({**self.settings, **quick})
        numbers = self.kafka.Producer(self.settings).list_topics(self.name, timeout=30).topics[self.name].partitions
        consumer.assign([self.kafka.TopicPartition(self.name, number, 0) for number in numbers])
        busy = set(numbers)
        while True:
            record = consumer.poll(0.05)
            if record is None:
                yield from [] if busy else [None]
            elif record.error():
                busy.discard(record.partition())
            else:
                headers = {name: None if value is None else value.decode() for name, value in record.headers() or []}
                own = {"id": headers.pop("message_id", None), "key": record.key() and record.key().decode()}
                yield {**own, "headers": headers, "partition": record.partition(), **shown(record.value() or b"")}


def main(verb: str, name: str, wanted: str = "0") -> None:
    broker = (Rabbit if BUS.startswith("amqp") else Kafka)(name)
    if verb == "put":
        return broker.put([json.loads(line) for line in sys.stdin])
    left, end = int(wanted), time.time() + 30
    for message in broker.take():
        if message:
            print(json.dumps(message))
            left -= 1
        elif left <= 0 or time.time() > end:
            break


main(*sys.argv[1:])
