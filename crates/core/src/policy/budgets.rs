//! Limits that several consumers share.
//!
//! Two questions are kept apart. *Grants* say who is entitled to the units: every `min` first, then demand by priority,
//! and equals by weight. They depend on what consumers want and not on what they hold, so steady demand gives steady
//! grants. *Growth* then hands over only the units that no pod occupies. A consumer that holds more than its grant gives
//! them up through scale-in, and pods that drain or terminate block growth without forcing anyone to shrink.

mod grants;

use std::cmp::Reverse;

use super::{Consumer, room};
use crate::Reason;
use crate::decision::Stage;
use crate::drain::{Room, Visibility};
use crate::reason::HealthReason;
use crate::rule::Budget;

/// What a consumer brings to its budgets, in pods.
///
/// Take one with `min: 2` and 5 replicas beside a terminating pod. Its one known queue asks for 4 pods, another is unknown,
/// and a forecast asks for 9. Its `floor` is 2, `firm` 4, `current`, `keep` and `real` 5, `occupied` 6 and `wanted` 9.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claim {
    pub current: u32,
    /// `current`, or more if a write that raises it may have landed.
    pub promised: u32,
    /// `promised`, and every pod beyond it that may still be working.
    pub occupied: u32,
    /// How far `occupied` can be trusted.
    pub visibility: Visibility,
    /// Pods of a paused or observed consumer. A budget cannot take them, so they count before anything is granted.
    pub fixed: u32,
    /// The `min` in force, which is granted before any demand.
    pub floor: u32,
    /// Backed by known readings. Only this much may push another consumer out.
    pub firm: u32,
    /// Without the pods for a forecast, which get only what real work leaves.
    pub real: u32,
    pub wanted: u32,
    /// Not given up whatever the grant, because it is not known to be surplus.
    pub keep: u32,
    /// Some reading is unknown, so it may need all that it keeps.
    pub has_unknown: bool,
    /// Some of its pods cannot work, so it is granted no more than this of a budget that others are short of.
    pub allowance: Option<u32>,
    /// As far as `max`, and the pods that leave for the guard, let it go now.
    pub reach: u32,
    pub room: Room,
    /// It has pods that leave for the guard, and one of its budgets is overdrawn.
    pub is_over_budget: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    accounts: Vec<Account>,
    /// The consumers that use a budget, highest priority first.
    users: Vec<User>,
}

#[derive(Debug)]
pub struct Account {
    pub budget: Budget,
    pub used: u64,
    pub wanted: u64,
    /// Units not yet granted, and later in the pass those not yet occupied.
    left: u64,
    /// Whether any user's workload is in each state of [`Visibility`].
    visibilities: [bool; 5],
}

impl Account {
    fn is_short(&self) -> bool {
        self.wanted > u64::from(self.budget.limit)
    }

    /// None are free while a workload that may hold some is about to be seen.
    fn free(&self) -> u64 {
        let any = |visibility: Visibility| self.visibilities[visibility as usize];
        let in_doubt = any(Visibility::Awaited) || (any(Visibility::Lost) && any(Visibility::Regained));
        if in_doubt { 0 } else { u64::from(self.budget.limit).saturating_sub(self.used) }
    }
}

#[derive(Debug)]
struct User {
    consumer: usize,
    /// Each account, with the units that one pod takes from it.
    uses: Vec<(usize, u64)>,
    priority: i32,
    weight: f64,
    claim: Claim,
    granted: u32,
    /// The account that had no room for its next pod.
    stopped_by: Option<usize>,
}

impl User {
    /// The pods that fit into what is left, and the account that sets that number.
    fn room(&self, accounts: &[Account]) -> (u32, Option<usize>) {
        let tightest = self.uses.iter().map(|&(account, units)| (accounts[account].left / units, account)).min();
        tightest.map_or((u32::MAX, None), |(pods, account)| (u32::try_from(pods).unwrap_or(u32::MAX), Some(account)))
    }

    /// Whether one of its budgets is short, and not only because of what it wants itself.
    fn competes_with_others(&self, accounts: &[Account]) -> bool {
        self.uses.iter().any(|&(account, units)| {
            let account = &accounts[account];
            account.is_short() && account.wanted > units * u64::from(self.claim.wanted)
        })
    }

    fn is_contended(&self, accounts: &[Account]) -> bool {
        self.uses.iter().any(|&(account, _)| accounts[account].is_short())
    }

    /// Cuts its reach, so that what the others leave of each budget holds its leaving pods too.
    fn make_room(&mut self, accounts: &[Account]) {
        for &(account, units) in &self.uses {
            let (used, limit) = (accounts[account].used, u64::from(accounts[account].budget.limit));
            let by_others = used.saturating_sub(units * u64::from(self.claim.occupied));
            let pods = u32::try_from(limit.saturating_sub(by_others) / units).unwrap_or(u32::MAX);
            self.claim.reach = self.claim.reach.min(room::beside(self.claim.room, pods));
            self.claim.is_over_budget |= used > limit;
        }
    }

    fn take(&self, pods: u32, accounts: &mut [Account]) {
        for &(account, units) in &self.uses {
            accounts[account].left = accounts[account].left.saturating_sub(units * u64::from(pods));
        }
    }
}

impl Ledger {
    pub fn new(mut budgets: Vec<Budget>, consumers: &[Consumer]) -> Self {
        budgets.sort_by(|a, b| a.name.cmp(&b.name));
        let user = |(consumer, Consumer { rule, .. }): (usize, &Consumer)| {
            let account = |name| budgets.binary_search_by(|budget| budget.name.cmp(name)).ok();
            let uses = rule.uses.iter().filter(|&(_, &units)| units > 0);
            let uses: Vec<_> = uses.filter_map(|(name, &units)| Some((account(name)?, u64::from(units)))).collect();
            let (priority, weight) = (rule.priority, rule.weight);
            let user = User { consumer, uses, priority, weight, claim: Claim::default(), granted: 0, stopped_by: None };
            (!user.uses.is_empty()).then_some(user)
        };
        let mut users: Vec<_> = consumers.iter().enumerate().filter_map(user).collect();
        users.sort_by_key(|user| Reverse(user.priority));
        let accounts = budgets
            .into_iter()
            .map(|budget| Account { budget, used: 0, wanted: 0, left: 0, visibilities: [false; 5] })
            .collect();
        Self { accounts, users }
    }

    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    /// For each use of a budget: its account, its consumer, and the units that this holds and wants.
    pub fn uses<'a>(
        &'a self,
        consumers: &'a [Consumer],
    ) -> impl Iterator<Item = (&'a Account, &'a Consumer, u64, u64)> {
        self.users.iter().flat_map(move |user| {
            let consumer = &consumers[user.consumer];
            let Claim { occupied, wanted, .. } = counted_claim(consumer);
            user.uses.iter().map(move |&(account, units)| {
                (&self.accounts[account], consumer, units * u64::from(occupied), units * u64::from(wanted))
            })
        })
    }

    pub fn allocate(&mut self, consumers: &mut [Consumer]) {
        self.collect_claims(consumers);
        self.apply_allowances();
        self.keep_what_depends_on_unknowns();
        grants::grant(&mut self.users, &mut self.accounts, |claim| claim.firm);
        for account in &mut self.accounts {
            account.left = account.free();
        }
        // Free units go to the minimums first, as the grants did.
        for user in &mut self.users {
            if user.claim.room.leaving > 0 {
                user.make_room(&self.accounts);
                let claim = &mut consumers[user.consumer].claim;
                claim.reach = user.claim.reach;
                claim.is_over_budget = user.claim.is_over_budget;
            }
            grow(user, user.granted.min(user.claim.floor), &mut self.accounts);
        }
        for user in &mut self.users {
            let entitled = user.granted.max(user.claim.keep);
            let waits_for = grow(user, entitled, &mut self.accounts);
            let Consumer { decision, claim, observing, .. } = &mut consumers[user.consumer];
            let name = |account: usize| self.accounts[account].budget.name.clone();
            let (pods, reason) = if *observing {
                let (room, tightest) = user.room(&self.accounts);
                let pods = claim.wanted.min(claim.current.saturating_add(room));
                let stopped_by = if pods < claim.wanted { tightest } else { None };
                (pods, stopped_by.map(|at| Reason::Budget { pods, name: name(at) }))
            } else if let Some(account) = waits_for {
                (user.claim.promised, Some(Reason::BudgetInUse { pods: user.claim.promised, name: name(account) }))
            } else if entitled == user.claim.wanted && entitled < claim.wanted {
                (entitled, Some(Reason::Health(HealthReason::BudgetYielded { pods: entitled })))
            } else {
                let stopped_by = if entitled < claim.wanted { user.stopped_by } else { None };
                (entitled, stopped_by.map(|account| Reason::Budget { pods: entitled, name: name(account) }))
            };
            decision.after[Stage::Budgets as usize] = pods;
            decision.reasons.extend(reason);
        }
    }

    fn apply_allowances(&mut self) {
        for user in &mut self.users {
            let Some(allowance) = user.claim.allowance else { continue };
            if user.competes_with_others(&self.accounts) {
                let claim = &mut user.claim;
                for pods in [&mut claim.floor, &mut claim.firm, &mut claim.real, &mut claim.wanted, &mut claim.keep] {
                    *pods = allowance.min(*pods);
                }
            }
        }
    }

    /// A consumer with an unknown reading is granted little but keeps its pods. Another could be granted those units,
    /// never get them, and yet push a third out of a second budget. So each also keeps what it would be granted if all
    /// those pods were known to be needed.
    fn keep_what_depends_on_unknowns(&mut self) {
        let is_in_doubt = |user: &User| user.claim.has_unknown && user.claim.keep > user.claim.firm;
        if !self.users.iter().any(|user| is_in_doubt(user) && user.is_contended(&self.accounts)) {
            return;
        }
        grants::grant(&mut self.users, &mut self.accounts, |claim| claim.firm.max(claim.keep));
        for user in &mut self.users {
            user.claim.keep = user.claim.keep.max(user.granted.min(user.claim.current));
        }
    }

    /// Copies the claims, and adds up what each account's users hold and want.
    fn collect_claims(&mut self, consumers: &[Consumer]) {
        for account in &mut self.accounts {
            account.used = 0;
            account.wanted = 0;
            account.visibilities = [false; 5];
        }
        for user in &mut self.users {
            let claim = counted_claim(&consumers[user.consumer]);
            user.claim = claim;
            for &(account, units) in &user.uses {
                let account = &mut self.accounts[account];
                account.visibilities[claim.visibility as usize] = true;
                account.used = account.used.saturating_add(units * u64::from(user.claim.occupied));
                account.wanted = account.wanted.saturating_add(units * u64::from(user.claim.wanted));
            }
        }
    }
}

/// A consumer that is only observed takes what it has, and asks for nothing.
fn counted_claim(&Consumer { claim, observing, .. }: &Consumer) -> Claim {
    if observing { Claim { floor: 0, firm: 0, real: 0, wanted: claim.fixed, keep: 0, ..claim } } else { claim }
}

/// Promises a user free units, up to `pods`. Returns the account that has too few, if one does.
fn grow(user: &mut User, pods: u32, accounts: &mut [Account]) -> Option<usize> {
    let needed = pods.min(user.claim.reach).checked_sub(user.claim.promised).filter(|&needed| needed > 0)?;
    let (room, tightest) = user.room(accounts);
    user.take(needed.min(room), accounts);
    user.claim.promised += needed.min(room);
    if room < needed { tightest } else { None }
}
