//! The controller: its [`State`], which pages read, and the loop that keeps it.
//!
//! The loop knows the world only through [`ports`], so that it can be tested on a fake clock. The binary plugs in the
//! real cluster, sources, workers and rule store.

mod clock;
mod controller;
mod effects;
pub mod ports;
mod state;

pub use clock::{Clock, WallClock, system_time};
pub use controller::{Controller, Error, Options};
pub use effects::{Effects, Finished};
pub use state::history::{Change, History};
pub use state::{ArchiveHealth, Leader, Record, Role, Shared, SourceHealth, State, timeline};
