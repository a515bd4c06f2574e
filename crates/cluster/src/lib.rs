//! Watches and scales Kubernetes workloads.
