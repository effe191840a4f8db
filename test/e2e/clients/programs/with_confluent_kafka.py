"""The commands of ../doc.go, with librdkafka's Python binding."""

import threading

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from protocol import Records, obey, show


def delivered(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def produce(address: str, topic: str, codec: str, records: Records) -> None:
    producer = Producer({"bootstrap.servers": address, "compression.type": codec})
    for key, value in records:
        producer.produce(topic, key=key, value=value, on_delivery=delivered)
    producer.flush()


def consume(address: str, topic: str, group: str, protocol: str, stop: threading.Event) -> None:
    consumer = Consumer(
        {"bootstrap.servers": address, "group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([topic])
    while not stop.is_set():
        if (message := consumer.poll(0.2)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        show(message.partition(), message.key(), message.value())
    consumer.close()


obey(produce, consume)
