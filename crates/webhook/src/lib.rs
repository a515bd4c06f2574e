//! The guard's admission webhook: `POST /guard`, which the API server calls before a pod is evicted, or deleted by its
//! ReplicaSet or StatefulSet.
//!
//! [`tidegate_core::guard::judge`] decides, on the pod alone, so every replica answers. A new pod without a mark is
//! kept if the rules, which every replica has, guard its workload. A call that fails permits the removal. So the
//! webhook shares no thread or connection with the control loop.
//!
//! The port has no login. Nothing that a review says of a pod is ever written: a note is made from the pod as the API
//! server has it. So a forged review can at worst have a guarded pod retired once it is idle.

mod answer;
mod certificate;
mod failure_streaks;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod handler;
mod metrics;

mod pods;
mod rate;
mod replica_sets;
mod review;
mod route;
mod server;
mod vacancy;

pub use certificate::{CertificateError, CertificateFiles};
pub use handler::Scope;
pub use metrics::Metrics;
pub use server::{LINGER, Server, StartError};
