-- SQLite obeys foreign keys only where a client turns them on, and its own shell does not.

CREATE TRIGGER IF NOT EXISTS tidegate_consumer_deleted AFTER DELETE ON tidegate_consumers BEGIN
    DELETE FROM tidegate_queues WHERE namespace = old.namespace AND consumer = old.name;
    DELETE FROM tidegate_metrics WHERE namespace = old.namespace AND consumer = old.name;
    DELETE FROM tidegate_brakes WHERE namespace = old.namespace AND consumer = old.name;
    DELETE FROM tidegate_schedules WHERE namespace = old.namespace AND consumer = old.name;
    DELETE FROM tidegate_uses WHERE namespace = old.namespace AND consumer = old.name;
END;

CREATE TRIGGER IF NOT EXISTS tidegate_consumer_renamed AFTER UPDATE OF namespace, name ON tidegate_consumers BEGIN
    UPDATE tidegate_queues SET namespace = new.namespace, consumer = new.name
        WHERE namespace = old.namespace AND consumer = old.name;
    UPDATE tidegate_metrics SET namespace = new.namespace, consumer = new.name
        WHERE namespace = old.namespace AND consumer = old.name;
    UPDATE tidegate_brakes SET namespace = new.namespace, consumer = new.name
        WHERE namespace = old.namespace AND consumer = old.name;
    UPDATE tidegate_schedules SET namespace = new.namespace, consumer = new.name
        WHERE namespace = old.namespace AND consumer = old.name;
    UPDATE tidegate_uses SET namespace = new.namespace, consumer = new.name
        WHERE namespace = old.namespace AND consumer = old.name;
END;
