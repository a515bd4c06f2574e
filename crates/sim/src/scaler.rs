//! The policies that a trace can be replayed under.

pub mod hpa;
pub(crate) mod peer;
pub(crate) mod tidegate;

use crate::clock::{Micros, NEVER};
use crate::world::World;

pub(crate) trait Scaler {
    /// For each consumer, the pods that are ready when the first task arrives.
    fn initial_pods(&self) -> Vec<u32>;

    /// When it next has something to look at or to do. This is asked before every event, so it must be cheap.
    fn next_turn(&self, world: &World) -> Micros;

    fn take_turn(&mut self, world: &mut World);
}

/// So many pods for each consumer, all the time.
pub(crate) struct Constant<'a>(pub &'a [u32]);

impl Scaler for Constant<'_> {
    fn initial_pods(&self) -> Vec<u32> {
        self.0.to_vec()
    }

    fn next_turn(&self, _: &World) -> Micros {
        NEVER
    }

    fn take_turn(&mut self, _: &mut World) {}
}
