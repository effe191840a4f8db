"""The commands of ../doc.go, with kafka-python."""

import threading

from kafka import KafkaConsumer, KafkaProducer

from protocol import Records, obey, show


def produce(address: str, topic: str, codec: str, records: Records) -> None:
    producer = KafkaProducer(bootstrap_servers=address, compression_type=codec)
    for sent in [producer.send(topic, key=key, value=value) for key, value in records]:
        sent.get()
    producer.close()


def consume(address: str, topic: str, group: str, _protocol: str, stop: threading.Event) -> None:
    consumer = KafkaConsumer(topic, bootstrap_servers=address, group_id=group, auto_offset_reset="earliest")
    while not stop.is_set():
        for records in consumer.poll(timeout_ms=1000).values():
            for record in records:
                show(record.partition, record.key, record.value)
    consumer.close()


obey(produce, consume)
