//! Runs the `tidegate` binary as a user would, against real servers.
