"""Uses a Redis broker as Celery does. Arguments: the URL, the transport options, and the steps to take, as JSON."""

import json
import os
import sys

from celery import Celery
from kombu import Exchange, Queue

url, options, steps = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
app = Celery(broker=url, broker_transport_options=options)
app.conf.task_queues = [
    Queue("routed", Exchange("jobs", type="direct"), routing_key="by-key"),
    Queue("images", Exchange("media", type="topic"), routing_key="image.*"),
    Queue("videos", Exchange("media", type="topic"), routing_key="video.#"),
]
channel = app.connection_for_read().default_channel
for verb, count, details in steps:
    for _ in range(count):
        if verb == "send":
            app.send_task("job", **details)
        elif verb == "take":
            assert channel.basic_get(details) is not None, "the queue is empty"
        else:
            channel.qos.restore_unacked()
# A clean exit would give back what was taken.
os._exit(0)
