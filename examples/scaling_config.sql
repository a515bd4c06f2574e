-- A table that a team already has. Tidegate reads it as it is:
--   sqlite3 consumer_scaling.db < scaling_config.sql
--   tidegate run --db sqlite:consumer_scaling.db --rules-table scaling_config --source amqp://…
CREATE TABLE scaling_config (
    consumer_name VARCHAR(253) NOT NULL,
    queue_name VARCHAR(255) NOT NULL,
    threshold INTEGER,
    min_pods INTEGER,
    max_pods INTEGER
);

INSERT INTO scaling_config VALUES
    ('consumer-x-1', 'x-queue-1', 100, 1, 5),
    ('consumer-x-2', 'x-queue-2', 50, 2, 6),
    ('consumer-y', 'y-queue', 200, 1, 10);
