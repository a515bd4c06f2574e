//! Replays a trace of tasks through the policy and through models of its peers.
