"""The Celery app of docs/start/tutorial.md. It knows nothing of Tidegate.

python tasks.py send TASKS SECONDS    sends tasks, and waits until all have started
python tasks.py wait                  waits until all have finished
"""

import os
import sys
import time

from celery import Celery
from redis import Redis

BROKER = os.environ["BROKER"]
PATIENCE_SECONDS = 180

app = Celery("tasks", broker=BROKER)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)
counts = Redis.from_url(BROKER)


@app.task(name="work")
def work(seconds: float) -> None:
    counts.incr("started")
    time.sleep(seconds)
    counts.incr("finished")


def count(name: str) -> int:
    return int(counts.get(name) or 0)


def wait_until_all_have(name: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while count(name) < count("sent") and time.monotonic() < deadline:
        time.sleep(0.2)
    print(f"{count('sent')} sent, {count('started')} started, {count('finished')} finished")
    sys.exit(count(name) < count("sent"))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["send", tasks, seconds]:
            for _ in range(int(tasks)):
                work.delay(float(seconds))
                counts.incr("sent")
            wait_until_all_have("started")
        case ["wait"]:
            wait_until_all_have("finished")
        case _:
            sys.exit(__doc__)
