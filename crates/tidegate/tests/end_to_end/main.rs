//! Runs the `tidegate` binary as a user would, against real servers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken fixture fails its test")]

mod aws;
mod celery_fleets;
mod chart;
mod doctor;
mod failover;
mod frameworks;
mod guard;
mod health;
mod in_cluster;
mod job;
mod kafka;
mod left_fences;
mod metrics_api;
mod overrides;
mod pod_metrics;
mod record;
mod release;
mod report;
mod reporting;
mod rule_commands;
mod scale_in;
mod secrets;
mod simulate;
mod site;
mod source_faults;
mod stalls;
mod store_outage;
mod table_refill;
mod understanding;
mod upgrade;
mod usage;
mod wait;
mod web_proxy;
mod webhook;
mod workloads;
