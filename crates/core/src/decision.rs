//! The outcome of one pass for one consumer, with the number after each stage.

use crate::Reason;

/// The named stages of a decision, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Demand,
    Spare,
    Windows,
    Brakes,
    Bounds,
    Budgets,
    Drain,
}

impl Stage {
    pub const ALL: [Self; 7] =
        [Self::Demand, Self::Spare, Self::Windows, Self::Brakes, Self::Bounds, Self::Budgets, Self::Drain];

    pub fn name(self) -> &'static str {
        ["demand", "spare", "windows", "brakes", "bounds", "budgets", "drain"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// `spec.replicas`; zero when the workload cannot be seen.
    pub current: u32,
    /// Where the consumer is going. A drain may take a while to get there.
    pub desired: u32,
    /// Every reading was whole and fresh.
    pub known: bool,
    /// This consumer's part of the work in its queues, as far as it is known.
    pub work: f64,
    /// The bounds in force, with schedules and overrides.
    pub min: u32,
    pub max: u32,
    pub reasons: Vec<Reason>,
    pub(crate) after: [u32; Stage::ALL.len()],
}

impl Decision {
    /// The count as it left a stage.
    pub fn after(&self, stage: Stage) -> u32 {
        self.after[stage as usize]
    }

    /// All the reasons, as one sentence.
    pub fn sentence(&self) -> String {
        self.reasons.iter().map(Reason::to_string).collect::<Vec<_>>().join("; ")
    }
}
