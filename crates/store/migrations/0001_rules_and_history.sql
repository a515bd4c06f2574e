-- A released migration is never changed. Words in braces are filled in for each database, in `own/schema.rs`.
-- MySQL cannot roll these back, so each statement must be safe to repeat.
-- A UNIQUE constraint that ends in `id` is there for its index: no other way to declare one suits all three databases.

CREATE TABLE IF NOT EXISTS tidegate_consumers (
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    name VARCHAR(253) NOT NULL,
    min_pods INTEGER NOT NULL,
    max_pods INTEGER NOT NULL,
    mode TEXT,
    target_api_version TEXT,
    target_kind TEXT,
    target_name TEXT,
    workers TEXT,
    wait TEXT,
    combine TEXT,
    spare INTEGER,
    activate_above DOUBLE PRECISION,
    rounding TEXT,
    scale_up_window TEXT,
    scale_up_cooldown TEXT,
    scale_up_step INTEGER,
    scale_down_window TEXT,
    scale_down_cooldown TEXT,
    scale_down_step INTEGER,
    drain_timeout TEXT,
    drain_then TEXT,
    protect_after TEXT,
    on_unknown_replicas INTEGER,
    on_unknown_after TEXT,
    priority INTEGER,
    weight DOUBLE PRECISION,
    PRIMARY KEY (namespace, name)
){options};

CREATE TABLE IF NOT EXISTS tidegate_queues (
    id {id},
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    consumer VARCHAR(253) NOT NULL,
    name TEXT,
    pattern TEXT,
    source TEXT,
    threshold DOUBLE PRECISION,
    share DOUBLE PRECISION,
    count TEXT,
    consumer_group TEXT,
    offset_reset TEXT,
    if_empty TEXT,
    UNIQUE (namespace, consumer, id),
    {belongs_to_consumer}
){options};

CREATE TABLE IF NOT EXISTS tidegate_metrics (
    id {id},
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    consumer VARCHAR(253) NOT NULL,
    name TEXT NOT NULL,
    source TEXT,
    query TEXT,
    kind TEXT,
    threshold DOUBLE PRECISION,
    if_empty TEXT,
    cpu_percent DOUBLE PRECISION,
    memory_percent DOUBLE PRECISION,
    memory TEXT,
    container TEXT,
    UNIQUE (namespace, consumer, id),
    {belongs_to_consumer}
){options};

CREATE TABLE IF NOT EXISTS tidegate_brakes (
    id {id},
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    consumer VARCHAR(253) NOT NULL,
    name TEXT NOT NULL,
    source TEXT,
    query TEXT NOT NULL,
    if_empty TEXT,
    hold_above DOUBLE PRECISION,
    shed_above DOUBLE PRECISION,
    UNIQUE (namespace, consumer, id),
    {belongs_to_consumer}
){options};

CREATE TABLE IF NOT EXISTS tidegate_schedules (
    id {id},
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    consumer VARCHAR(253) NOT NULL,
    days TEXT,
    from_time TEXT NOT NULL,
    to_time TEXT NOT NULL,
    zone TEXT,
    min_pods INTEGER NOT NULL,
    UNIQUE (namespace, consumer, id),
    {belongs_to_consumer}
){options};

CREATE TABLE IF NOT EXISTS tidegate_uses (
    id {id},
    namespace VARCHAR(63) NOT NULL DEFAULT '',
    consumer VARCHAR(253) NOT NULL,
    budget VARCHAR(255) NOT NULL,
    units INTEGER NOT NULL DEFAULT 1,
    UNIQUE (namespace, consumer, budget),
    {belongs_to_consumer}
){options};

CREATE TABLE IF NOT EXISTS tidegate_budgets (
    name VARCHAR(255) NOT NULL PRIMARY KEY,
    max_units INTEGER NOT NULL
){options};

CREATE TABLE IF NOT EXISTS tidegate_history (
    id {id},
    time_ms BIGINT NOT NULL,
    namespace VARCHAR(63) NOT NULL,
    name VARCHAR(253) NOT NULL,
    from_pods INTEGER NOT NULL,
    to_pods INTEGER NOT NULL,
    reasons TEXT NOT NULL,
    sentence TEXT NOT NULL,
    UNIQUE (namespace, name, id)
){options};
