//! Rules, policy, budgets and the drain state machine, as pure functions of state and time.
