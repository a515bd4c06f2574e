"""A Celery app with every kind of queue that a fence must treat differently. Run as a script, it sends tasks."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from celery import Celery
from kombu import Exchange, Queue
from kombu.common import Broadcast

app = Celery("app", broker=os.environ["BROKER"])
app.conf.task_default_queue = "mail"
app.conf.task_queues = [
    Queue("mail", Exchange("mail"), "mail"),
    Queue("images", Exchange("media", "topic"), "image.#"),
    Broadcast("news", exclusive=True, durable=False),
]
app.conf.update(json.loads(os.environ["SETTINGS"]))
FOLDER = Path(os.environ["FOLDER"])


def work(name: str, seconds: float, *_: Any) -> None:
    """Takes that long, or until it is released. The files that it leaves are what really happened."""
    (FOLDER / f"{name}.start").touch()
    end = time.monotonic() + seconds
    while time.monotonic() < end and not (FOLDER / f"{name}.release").exists():
        time.sleep(0.01)
    (FOLDER / f"{name}.end").touch()


task = app.task(name="work")(work)

if __name__ == "__main__":
    for options in json.loads(sys.argv[1]):
        time.sleep(options.pop("pause", 0))
        private = ["hush-hush", float("nan"), "x" * options.pop("padding", 0)]
        task.apply_async([options.pop("name"), options.pop("seconds", 600), *private], **options)
