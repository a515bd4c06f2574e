"""A real Kafka client, and a mock cluster if one is asked for. Takes orders from servers/kafka.rs.

Each connection to the control port brings one JSON line, `[method, arguments...]`, and takes one back.
"""

import json
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic
from kafka_mock import Mock

PATIENCE = 120


class Lab:
    def __init__(self) -> None:
        self.mock: Mock | None = None

    def start_mock(self, brokers: int) -> list[int]:
        self.mock = Mock(brokers)
        return self.mock.ports

    def connect(self, servers: str, setup: dict[str, Any]) -> None:
        tls, mechanism = setup["tls"], setup["sasl"]
        protocol = ("sasl_" if mechanism else "") + ("ssl" if tls else "plaintext")
        self.config: dict[str, Any] = {"bootstrap.servers": servers, "security.protocol": protocol}
        if tls:
            self.config |= {"ssl.ca.location": tls["ca"], "ssl.certificate.location": tls["client_cert"]}
            self.config |= {"ssl.key.location": tls["client_key"]}
        if mechanism:
            self.config |= {"sasl.mechanism": mechanism, "sasl.username": setup["user"]}
            self.config |= {"sasl.password": Path(setup["password_file"]).read_text()}
        self.admin = AdminClient(self.config)
        self.producer = Producer(self.config)

    def control(self, name: str, arguments: list[int | str]) -> None:
        assert self.mock, "only the mock cluster can be controlled"
        self.mock.call(name, *arguments)

    def create_topic(self, topic: str, partitions: int) -> None:
        if self.mock:
            self.mock.call("topic_create", topic, partitions, 1)
        else:
            self.admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result(PATIENCE)

    def topics(self) -> list[str]:
        return sorted(self.admin.list_topics(timeout=PATIENCE).topics)

    def produce(self, topic: str, partition: int, count: int) -> None:
        errors = []
        for _ in range(count):
            self.producer.produce(topic, b"job", partition=partition, on_delivery=lambda error, _: errors.append(error))
        assert self.producer.flush(PATIENCE) == 0
        assert not any(errors), errors

    def transact(self, topic: str, partitions: list[int]) -> None:
        producer = Producer(self.config | {"transactional.id": topic, "compression.type": "lz4"})
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        for partition in partitions:
            producer.produce(topic, b"job" * 100, partition=partition)
        producer.commit_transaction(PATIENCE)

    def consume(self, group: str, topic: str, partition: int, count: int) -> None:
        """Commits after each record, as applications do."""
        settings = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        consumer = Consumer(self.config | settings | {"fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(topic, partition)])
        for _ in range(count):
            record = consumer.poll(PATIENCE)
            assert record is not None, "no record came"
            assert not record.error(), record.error()
            consumer.commit(message=record, asynchronous=False)
        consumer.close()

    def commit(self, group: str, topic: str, offsets: list[int]) -> None:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *pair) for pair in enumerate(offsets)])
        reply = self.admin.alter_consumer_group_offsets([request])[group].result(PATIENCE)
        assert not any(partition.error for partition in reply.topic_partitions), reply.topic_partitions

    def time_lags(self, readers: list[tuple[str, str]], partitions: int) -> tuple[float, int]:
        """Reads one group at a time over warm connections. Returns the seconds taken, and the sum of the lags."""
        start, lag = time.perf_counter(), 0
        for group, topic in readers:
            wanted = [TopicPartition(topic, index) for index in range(partitions)]
            asked = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group, wanted)])
            lag -= sum(partition.offset for partition in asked[group].result(PATIENCE).topic_partitions)
            ends = self.admin.list_offsets({partition: OffsetSpec.latest() for partition in wanted})
            lag += sum(end.result(PATIENCE).offset for end in ends.values())
        return time.perf_counter() - start, lag


def main() -> None:
    lab = Lab()
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print("taking orders", flush=True)
    while True:
        with listener.accept()[0] as caller, caller.makefile("rw") as lines:
            method, *arguments = json.loads(lines.readline())
            try:
                reply = {"Ok": getattr(lab, method)(*arguments)}
            except Exception:  # noqa: BLE001 (the caller fails with it)
                reply = {"Err": traceback.format_exc()}
            print(json.dumps(reply), file=lines)


if __name__ == "__main__":
    main()
