"""Produces one record with confluent-kafka. Arguments: topic, then librdkafka's settings as name=value.

The setting `token` is a bearer token for OAUTHBEARER.
"""

import sys
import time
from typing import Any

from confluent_kafka import Producer


def main(topic: str, *pairs: str) -> None:
    settings: dict[str, Any] = dict(pair.split("=", 1) for pair in pairs)
    if token := settings.pop("token", None):
        settings["oauth_cb"] = lambda _: (token, time.time() + 600)
    producer = Producer(settings)
    outcomes: list[object] = []
    producer.produce(topic, b"hello", on_delivery=lambda error, _: outcomes.append(error))
    producer.flush(60)
    if outcomes != [None]:
        sys.exit(f"not delivered: {outcomes}")


main(*sys.argv[1:])
