//! Asks and fences workers, through Celery's remote control or a drain URL.
