//! Shows on standard error how far a long simulation is: in one changing line on a terminal, else now and then.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};
use tidegate_sim::Policy;

use crate::terminal;

const BETWEEN_LOG_LINES: Duration = Duration::from_secs(5);

pub struct Progress {
    line: ProgressBar,
    state: Mutex<State>,
}

struct State {
    policy: Option<Policy>,
    /// Replayed under that policy, in all its replays.
    tasks: usize,
    logged_at: Instant,
}

impl Progress {
    pub fn start() -> Self {
        let line = ProgressBar::new_spinner().with_message("reading the trace").with_finish(ProgressFinish::AndClear);
        line.enable_steady_tick(Duration::from_millis(120));
        Self { line, state: Mutex::new(State { policy: None, tasks: 0, logged_at: Instant::now() }) }
    }

    pub fn advance(&self, policy: Policy, tasks: usize, in_trace: usize) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.policy != Some(policy) {
            state.policy = Some(policy);
            state.tasks = 0;
        }
        state.tasks += tasks;
        let replay = state.tasks.saturating_sub(1) / in_trace.max(1);
        let percent = 100 * (state.tasks - replay * in_trace) / in_trace.max(1);
        let message = format!("{}: replay {}, {percent}% of {in_trace} tasks", policy.name(), replay + 1);
        if !self.line.is_hidden() {
            self.line.set_message(message);
        } else if state.logged_at.elapsed() >= BETWEEN_LOG_LINES {
            state.logged_at = Instant::now();
            terminal::remark(&message);
        }
    }
}
