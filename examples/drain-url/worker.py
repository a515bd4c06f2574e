"""A worker with a drain URL. It takes jobs from a Redis list; each job is a number of seconds to sleep.

    pip install redis
    REDIS_URL=redis://localhost:6379/0 python worker.py
    redis-cli lpush jobs 20
    curl localhost:8080/drain

The part to copy is `Gate`. docs/guides/drain-url.md has the contract.
"""

import json
import os
import signal
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import redis


class Gate:
    """Taking a job and counting it happen under the lock that answers take, so no job is ever in between."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.busy = 0
        self.fenced_until = 0.0

    def take(self, fetch: Callable[[], Any]) -> Any:
        """Returns a job, or None. `fetch` must not block for long, since answers wait for it."""
        with self.lock:
            job = fetch() if time.monotonic() >= self.fenced_until else None
            if job is not None:
                self.busy += 1
            return job

    def done(self) -> None:
        with self.lock:
            self.busy -= 1

    def answer(self, fence_for: float | None = None) -> dict[str, int | bool]:
        with self.lock:
            if fence_for is not None:
                self.fenced_until = time.monotonic() + fence_for
            return {"busy": self.busy, "fenced": time.monotonic() < self.fenced_until}


gate = Gate()


class DrainUrl(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(None)

    def do_PUT(self) -> None:
        try:
            seconds = float(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["ttl_seconds"])
        except (KeyError, TypeError, ValueError):
            self.send_error(400, 'Send {"ttl_seconds": 30}')
        else:
            self.reply(seconds)

    def do_DELETE(self) -> None:
        self.reply(0)

    def reply(self, fence_for: float | None) -> None:
        if self.path != "/drain":
            self.send_error(404)
            return
        body = json.dumps(gate.answer(fence_for)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Tidegate asks every second, which would drown the jobs' own lines."""


def main() -> None:
    broker, queue = redis.Redis.from_url(os.environ["REDIS_URL"]), os.environ.get("QUEUE", "jobs")
    # The fence lapses while the pod is stopping, and a container's first process ignores an unhandled SIGTERM.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    address = os.environ.get("POD_IP", "127.0.0.1"), int(os.environ.get("DRAIN_PORT", "8080"))
    threading.Thread(target=ThreadingHTTPServer(address, DrainUrl).serve_forever, daemon=True).start()
    while not stopping.is_set():
        job = gate.take(lambda: broker.rpop(queue))
        if job is None:
            time.sleep(0.1)
            continue
        try:
            print("start", job.decode(), flush=True)
            time.sleep(float(job))
            print("end", job.decode(), flush=True)
        finally:
            gate.done()


if __name__ == "__main__":
    main()
