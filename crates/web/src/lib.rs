//! The read-only HTTP side: dashboard, JSON API and metrics.
