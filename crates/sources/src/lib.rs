//! Reads queues and metrics from brokers, Prometheus and databases.
