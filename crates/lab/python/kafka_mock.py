"""librdkafka's mock cluster, reached through ctypes in the library that confluent-kafka's wheel brings."""

import ctypes
from pathlib import Path

import confluent_kafka


def library() -> ctypes.CDLL:
    packages = Path(confluent_kafka.__file__).parent.parent
    return ctypes.CDLL(str(next(packages.glob("confluent_kafka*/**/librdkafka*"))))


class Mock:
    def __init__(self, brokers: int) -> None:
        self.library = library()
        self.library.rd_kafka_new.restype = ctypes.c_void_p
        self.library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        self.library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        owner = ctypes.c_void_p(self.library.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
        self.cluster = ctypes.c_void_p(self.library.rd_kafka_mock_cluster_new(owner, brokers))
        addresses = self.library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode().split(",")
        self.ports = [int(address.rsplit(":", 1)[1]) for address in addresses]

    def call(self, name: str, *arguments: int | str) -> None:
        """Calls `rd_kafka_mock_NAME`. Numbers are passed at full width, which suits every integer parameter."""
        values = [value.encode() if isinstance(value, str) else ctypes.c_int64(value) for value in arguments]
        getattr(self.library, f"rd_kafka_mock_{name}")(self.cluster, *values)
