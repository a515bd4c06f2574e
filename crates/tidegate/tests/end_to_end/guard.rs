//! The guard, with busy Celery workers whose grace period is one second, and the real `kubectl`.
//!
//! These run on process pods. Those whose names end in `on_any_node` run again on the real node.

mod drains;
mod endings;
mod limits;
mod new_pods;
mod rollouts;
mod scaling;
mod scene;
