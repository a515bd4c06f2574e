//! Keeps rules in databases and files.
