"""Listeners in front of the mock brokers. They add what the mock lacks, TLS and SASL, and log what Tidegate asks.

This is a process of its own, so that it can be stopped and frozen while the records live on in the mock. librdkafka
logs in through it too, which shows that it speaks SASL as a real client expects.
"""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import socket
import ssl
import struct
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
UNSUPPORTED_SASL_MECHANISM, SASL_AUTHENTICATION_FAILED = 33, 58


@dataclass
class Door:
    """What all of a cluster's listeners share."""

    tls: ssl.SSLContext | None
    mechanism: str | None
    user: str
    password_file: Path

    @property
    def password(self) -> str:
        return self.password_file.read_text()


@dataclass
class Request:
    frame: bytes
    key: int
    version: int
    client: bytes
    body: bytes


def read_exactly(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def read_frame(peer: socket.socket) -> bytes:
    size = int.from_bytes(read_exactly(peer, 4))
    if size > 1 << 24:
        raise EOFError
    return read_exactly(peer, size)


def sized(data: bytes, width: int = 4) -> bytes:
    return len(data).to_bytes(width) + data


class Visit:
    """One client's connection. Like a broker, it serves one request at a time."""

    def __init__(self, door: Door, client: socket.socket, broker: socket.socket) -> None:
        self.door, self.client, self.broker = door, client, broker

    def serve(self) -> None:
        if self.door.mechanism:
            self.log_in(self.door.mechanism)
        while True:
            self.forward(self.receive())

    def receive(self) -> Request:
        frame = read_frame(self.client)
        key, version, _, length = struct.unpack(">hhih", frame[:10])
        end = 10 + max(length, 0)
        request = Request(frame, key, version, frame[10:end], frame[end:])
        if request.client == b"tidegate":
            os.write(1, f"request {key}\n".encode())
        return request

    def forward(self, request: Request) -> None:
        self.broker.sendall(sized(request.frame))
        reply = read_frame(self.broker)
        if request.key == API_VERSIONS and reply[4:6] == b"\0\0":
            count = int.from_bytes(reply[6:10]) + 2
            sasl = struct.pack(">i6h", count, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 1)
            reply = reply[:6] + sasl + reply[10:]
        self.client.sendall(sized(reply))

    def log_in(self, mechanism: str) -> None:
        while (request := self.receive()).key == API_VERSIONS:
            self.forward(request)
        if request.key != SASL_HANDSHAKE:
            raise EOFError
        error = 0 if request.body[2:] == mechanism.encode() else UNSUPPORTED_SASL_MECHANISM
        self.client.sendall(sized(request.frame[4:8] + struct.pack(">hi", error, 1) + sized(mechanism.encode(), 2)))
        if error:
            raise EOFError
        request = self.receive()
        if mechanism == "PLAIN":
            given = request.body[4:].decode().split("\0")[1:]
            self.answer(request, b"", accepted=given == [self.door.user, self.door.password])
        else:
            self.scram(request, "sha" + mechanism[-3:])

    def scram(self, first: Request, digest: str) -> None:
        greeting = first.body[4:].removeprefix(b"n,,")
        user, nonce = (part[2:] for part in greeting.split(b",")[:2])
        salt = os.urandom(16)
        challenge = b"r=" + nonce + os.urandom(8).hex().encode() + b",s=" + base64.b64encode(salt) + b",i=4096"
        self.answer(first, challenge, accepted=user.decode() == self.door.user)

        final = self.receive()
        unproved, proof = final.body[4:].rsplit(b",p=", 1)
        transcript = b",".join([greeting, challenge, unproved])
        salted = hashlib.pbkdf2_hmac(digest, self.door.password.encode(), salt, 4096)
        client_key, server_key = (hmac.digest(salted, name, digest) for name in (b"Client Key", b"Server Key"))
        signature = hmac.digest(hashlib.new(digest, client_key).digest(), transcript, digest)
        expected = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
        outcome = b"v=" + base64.b64encode(hmac.digest(server_key, transcript, digest))
        self.answer(final, outcome, accepted=base64.b64decode(proof) == expected)

    def answer(self, request: Request, message: bytes, *, accepted: bool) -> None:
        error, message = (0, message) if accepted else (SASL_AUTHENTICATION_FAILED, b"")
        lifetime = bytes(8) if request.version else b""
        self.client.sendall(sized(request.frame[4:8] + struct.pack(">hh", error, -1) + sized(message) + lifetime))
        if not accepted:
            raise EOFError


def listen(door: Door, port: int, broker_port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))

    def visit(plain: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError, struct.error), plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = door.tls.wrap_socket(plain, server_side=True) if door.tls else plain
            with client, socket.create_connection(("127.0.0.1", broker_port)) as broker:
                Visit(door, client, broker).serve()

    def accept() -> None:
        while True:
            threading.Thread(target=visit, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept).start()


def server_context(tls: dict[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls["cert"], tls["key"])
    context.load_verify_locations(tls["ca"])
    context.verify_mode = ssl.CERT_REQUIRED if tls["mutual"] else ssl.CERT_NONE
    return context


def main() -> None:
    setup, ports = (json.loads(argument) for argument in sys.argv[1:])
    tls = server_context(setup["tls"]) if setup["tls"] else None
    door = Door(tls, setup["sasl"], setup["user"], Path(setup["password_file"]))
    for port, broker_port in ports:
        listen(door, port, broker_port)
    print("listening", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    main()
