# librdkafka's mock cluster of three brokers, which stands in for Kafka. Installed with uv if it is missing.

start() {
    python_install queues pika confluent-kafka fastavro
    export TRANSSHIP_TEST_QUEUES_PYTHON=$installs/queues/bin/python
    "$TRANSSHIP_TEST_QUEUES_PYTHON" -u -c '
import time
from confluent_kafka import Producer

cluster = Producer({"test.mock.num.brokers": 3})
print(",".join(f"{broker.host}:{broker.port}" for broker in cluster.list_topics(timeout=30).brokers.values()))
time.sleep(86400)
' >"$scratch/brokers" 2>"$scratch/log" &
    if ! await test -s "$scratch/brokers"; then
        cat "$scratch/log" >&2
        return 1
    fi
    TRANSSHIP_TEST_KAFKA=kafka://$(<"$scratch/brokers")
    export TRANSSHIP_TEST_KAFKA
}
