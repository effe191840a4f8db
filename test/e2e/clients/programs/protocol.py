"""The commands of ../doc.go, for any Python library."""

import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

Records = list[tuple[bytes, bytes]]


def show(partition: int | None, key: bytes | None, value: bytes | None) -> None:
    sys.stdout.write(f"record {partition} {(key or b'').decode()}:{(value or b'').decode()}\n")
    sys.stdout.flush()


def obey(
    produce: Callable[[str, str, str, Records], None],
    consume: Callable[[str, str, str, str, threading.Event], None],
) -> None:
    match sys.argv[1:]:
        case ["produce", address, topic, codec, file]:
            lines = (line.partition(b":") for line in Path(file).read_bytes().splitlines())
            produce(address, topic, codec, [(key, value) for key, _, value in lines])
        case ["consume", address, topic, group, protocol]:
            stop = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stop.set())
            consume(address, topic, group, protocol, stop)
        case words:
            sys.exit(f"unknown command {words}")
