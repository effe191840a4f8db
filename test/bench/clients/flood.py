"""Floods a topic with librdkafka. libraries.go describes its input and output."""

import sys
import time
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer


def failed(error: KafkaError, _: Message) -> None:
    sys.exit(f"produce: {error}")


def flood(order: list[str], payloads: list[bytes]) -> None:
    broker, topic, records, nanos = order[0], order[1], int(order[2]), int(order[3]) * 1_000_000
    # A Python call for every success would measure Python.
    reports = {"delivery.report.only.error": True, "on_delivery": failed}
    producer = Producer({"bootstrap.servers": broker, **reports, **dict(s.split("=", 1) for s in order[4:])})
    producer.list_topics(topic, timeout=60)
    producer.produce(topic, payloads[0])
    producer.flush()
    produce, count, sent = producer.produce, len(payloads), 0
    began = time.monotonic_ns()
    while sent < records and time.monotonic_ns() - began < nanos:
        try:
            for _ in range(min(256, records - sent)):
                produce(topic, payloads[sent % count])
                sent += 1
        except BufferError:
            producer.poll(0.002)
    producer.flush()
    print(sent, time.monotonic_ns() - began, flush=True)


def main() -> None:
    data, size = Path(sys.argv[1]).read_bytes(), int(sys.argv[2])
    payloads = [data[at : at + size] for at in range(0, len(data), size)]
    for line in sys.stdin:
        flood(line.split(), payloads)


if __name__ == "__main__":
    main()
