-- examples/every-key.yaml, as someone would write it by hand.
INSERT INTO tidegate_budgets (name, max_units) VALUES ('elasticsearch', 40);

INSERT INTO tidegate_consumers (name, min_pods, max_pods, workers, wait) VALUES ('mailer', 0, 50, 'celery', '30s');
INSERT INTO tidegate_queues (consumer, name) VALUES ('mailer', 'mail');

INSERT INTO tidegate_consumers (
    namespace, name, target_api_version, target_kind, target_name, min_pods, max_pods,
    mode, workers, combine, activate_above, rounding, guard, active
) VALUES (
    'analytics', 'enricher', 'apps/v1', 'StatefulSet', 'click-enricher', 0, 24,
    'observe', '{http: {port: admin, path: /internal/drain, container: enricher}}', 'max', 20, 'down', 'true',
    '{min: 2, cooldown: 10m}'
);
INSERT INTO tidegate_queues (namespace, consumer, name, source, consumer_group, threshold, offset_reset, if_empty, count, kind) VALUES
    ('analytics', 'enricher', 'clicks', 'kafka', 'enricher', 500, 'earliest', NULL, NULL, 'level'),
    ('analytics', 'enricher', 'pending-jobs', 'orders', NULL, 0.5, NULL, 'zero', NULL, NULL),
    ('analytics', 'enricher', 'replays', NULL, NULL, 10, NULL, NULL, 'ready', NULL);
INSERT INTO tidegate_metrics (namespace, consumer, name, memory, container, memory_percent, cpu) VALUES
    ('analytics', 'enricher', 'heap', '1536Mi', 'enricher', NULL, NULL),
    ('analytics', 'enricher', 'memory', NULL, NULL, 80, NULL),
    ('analytics', 'enricher', 'cpu', NULL, NULL, NULL, '0.5');

INSERT INTO tidegate_consumers (
    namespace, name, min_pods, max_pods, workers, spare,
    scale_up_window, scale_up_cooldown, scale_up_step, scale_down_window, scale_down_cooldown, scale_down_step,
    drain_timeout, drain_then, protect_after, on_unknown_replicas, on_unknown_after, priority, weight, guard, forecast
) VALUES (
    'search', 'indexer', 0, 20, '{celery: {source: default, nodes: ["index@{pod}", "bulk@{pod}"], container: indexer}}', 1,
    '5s', '10s', 10, '300', '90s', 5,
    '6h', 'unfence', '30s', 3, '2m', 10, 2, '{timeout: 12h}', 'true'
);
INSERT INTO tidegate_queues (namespace, consumer, name, pattern, threshold, share, exclude_patterns) VALUES
    ('search', 'indexer', 'index', NULL, 1, NULL, NULL),
    ('search', 'indexer', NULL, 'reindex-*', 4, NULL, '*.dlq, *-old'),
    ('search', 'indexer', 'bulk', NULL, 1, 3, NULL);
INSERT INTO tidegate_metrics (namespace, consumer, name, cpu_percent, source, query, kind, threshold, if_empty) VALUES
    ('search', 'indexer', 'cpu', 70, NULL, NULL, NULL, NULL, NULL),
    ('search', 'indexer', 'uploads', NULL, 'prom', 'sum(rate(uploads_total[1m]))', NULL, 50, 'zero_with_nan'),
    ('search', 'indexer', 'latency', NULL, 'prom', 'max(job_latency_seconds{job="index"})', 'level', 2, NULL);
INSERT INTO tidegate_brakes (namespace, consumer, name, source, query, if_empty, hold_above, shed_above) VALUES
    ('search', 'indexer', 'lag', 'orders', 'replica-lag', 'zero', 30, 120);
INSERT INTO tidegate_schedules (namespace, consumer, days, from_time, to_time, zone, min_pods) VALUES
    ('search', 'indexer', 'mon-fri', '08:00', '18:00', 'Europe/Berlin', 10),
    ('search', 'indexer', 'fri,sun', '22:00:00', '02:00:00', NULL, 2);
INSERT INTO tidegate_uses (namespace, consumer, budget, units) VALUES ('search', 'indexer', 'elasticsearch', 2);
