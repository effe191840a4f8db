"""Speaks the native protocol with only the standard library and docs/protocol.md.

Usage: native_client.py HOST:PORT, of a new cluster with one record in the topic from-kafka.
"""

import base64
import json
import socket
import struct
import sys
from typing import Any

OK, NO_NEW_MESSAGES, MALFORMED, UNKNOWN_TOPIC, UNKNOWN_PARTITION = 0, 1, 2, 4, 5
JSON = 2


def frame(kind: int, body: bytes) -> bytes:
    return struct.pack(">BI", kind, 5 + len(body)) + body


def produce(topic: bytes, payload: bytes) -> bytes:
    return frame(1, struct.pack(">HI", len(topic), len(payload)) + topic + payload)


def produce_to(topic: bytes, partition: int, payload: bytes) -> bytes:
    return frame(7, struct.pack(">H", len(topic)) + topic + struct.pack(">II", partition, len(payload)) + payload)


def consume(topic: bytes, offset: int) -> bytes:
    return frame(3, struct.pack(">HQ", len(topic), offset) + topic)


def acknowledge(topic: bytes, offset: int) -> bytes:
    return frame(5, struct.pack(">HQ", len(topic), offset) + topic)


def call(number: int, name: str, **request: Any) -> bytes:
    return frame(16, struct.pack(">BI", JSON, number) + json.dumps({name: request}).encode())


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Connection:
    def __init__(self, address: str) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")

    def send(self, *frames: bytes) -> None:
        self.socket.sendall(b"".join(frames))

    def receive(self, kind: int) -> bytes:
        got, length = struct.unpack(">BI", self.stream.read(5))
        expect(got, kind)
        return self.stream.read(length - 5)

    def produced(self) -> tuple[int, int]:
        status, offset = struct.unpack(">BQ", self.receive(2))
        return status, offset

    def consumed(self) -> tuple[int, int, bytes]:
        body = self.receive(4)
        status, offset, length = struct.unpack_from(">BQI", body)
        expect(len(body), 13 + length)
        return status, offset, body[13:]

    def answer(self) -> tuple[int, Any]:
        body = self.receive(17)
        encoding, number = struct.unpack_from(">BI", body)
        expect(encoding, JSON)
        return number, json.loads(body[5:])

    def ask(self, name: str, **request: Any) -> Any:
        self.send(call(0, name, **request))
        answer = self.answer()[1]
        expect(answer.get("message"), None)
        return answer[name]


def expect(got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def plain_frames(c: Connection) -> None:
    hello, awkward = produce(b"orders", b"hello"), b"\x00\r\n\xff\n"
    expect(len(hello), 22)
    for byte in hello + produce_to(b"orders", 0, awkward):
        c.send(bytes([byte]))
    expect([c.produced(), c.produced()], [(OK, 0), (OK, 1)])

    c.send(*(produce(b"orders", b"%d" % i) for i in range(1000)))
    expect([c.produced() for _ in range(1000)], [(OK, 2 + i) for i in range(1000)])

    c.send(consume(b"orders", 1), consume(b"orders", 1002), consume(b"nothing", 0), consume(b"from-kafka", 0))
    expect(c.consumed(), (OK, 1, awkward))
    expect(c.consumed(), (NO_NEW_MESSAGES, 0, b""))
    expect(c.consumed(), (UNKNOWN_TOPIC, 0, b""))
    expect(c.consumed(), (OK, 0, b"kafka\x00\n" * 100))

    c.send(produce_to(b"orders", 1, b""), acknowledge(b"orders", 1))
    expect(c.produced(), (UNKNOWN_PARTITION, 0))
    expect(c.receive(6), bytes([OK]))
    expect(c.ask("fetchOffsets", group="native", topic="orders"), {"positions": [{"partition": 0, "offset": "2"}]})


def calls(c: Connection) -> None:
    expect(c.ask("ping"), {"protocolVersion": 1})
    c.ask("createTopic", topic="events", partitionCount=3, configs={"retention.ms": "86400000"})

    c.send(call(1, "consume", topic="events", waitMs=30000), call(2, "ping"))
    expect(c.answer()[0], 2)
    record = {"key": b64(b"k"), "value": b64(b"\x00\n"), "headers": [{"key": "h", "value": b64(b"v")}]}
    c.send(call(3, "publish", topic="events", records=[record]))
    answers = dict([c.answer(), c.answer()])
    (receipt,), (read,) = answers[3]["publish"]["receipts"], answers[1]["consume"]["records"]
    expect({name: read[name] for name in record}, record)
    expect((read["partition"], read["offset"]), (receipt["partition"], "0"))

    positions = answers[1]["consume"]["next"]
    c.ask("commitOffsets", group="python", topic="events", positions=positions)
    expect(c.ask("fetchOffsets", group="python", topic="events")["positions"], positions)
    expect(c.ask("consume", topic="events", positions=positions).get("records"), None)

    c.ask("deleteTopic", topic="events")
    c.send(call(4, "metadata", topics=["events"]))
    expect(c.answer()[1]["status"], "STATUS_UNKNOWN_TOPIC")


def bad_frame(c: Connection) -> None:
    c.send(frame(1, struct.pack(">HI", 6, 99) + b"orders"))
    expect(c.produced(), (MALFORMED, 0))
    expect(c.stream.read(), b"")


if __name__ == "__main__":
    connection = Connection(sys.argv[1])
    plain_frames(connection)
    calls(connection)
    bad_frame(connection)
