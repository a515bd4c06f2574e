//! Who is entitled to how many pods, when a budget cannot give everyone all that they want.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::{Account, Claim, User};

/// `users` must be sorted by priority, highest first. What is `firm` is granted after the floors, and before the rest.
pub fn grant(users: &mut [User], accounts: &mut [Account], firm: fn(&Claim) -> u32) {
    accounts.iter_mut().for_each(|account| account.left = u64::from(account.budget.limit));
    for user in users.iter_mut() {
        user.granted = if user.is_contended(accounts) { user.claim.fixed } else { user.claim.wanted };
        user.stopped_by = None;
        user.take(user.granted, accounts);
    }
    let rounds: [fn(&Claim) -> u32; 4] = [|claim| claim.floor, firm, |claim| claim.real, |claim| claim.wanted];
    for asked in rounds {
        for equals in users.chunk_by_mut(|a, b| a.priority == b.priority) {
            if !grant_in_full(equals, accounts, asked) {
                share_out(equals, accounts, asked);
            }
        }
    }
}

impl User {
    fn give_back(&self, pods: u32, accounts: &mut [Account]) {
        for &(account, units) in &self.uses {
            accounts[account].left += units * u64::from(pods);
        }
    }

    /// Lowest first: the largest part that it holds of any of its budgets, over its weight. A tie goes to whoever runs
    /// that pod already, so that equal claims never trade a pod back and forth.
    fn turn(&self, at: usize, accounts: &[Account]) -> Reverse<(u64, bool, usize)> {
        let part = |&(account, units): &(usize, u64)| {
            (units * u64::from(self.granted)) as f64 / (f64::from(accounts[account].budget.limit.max(1)) * self.weight)
        };
        let held = self.uses.iter().map(part).fold(0.0, f64::max);
        // Floats that are not negative sort as their bits do.
        Reverse((held.to_bits(), self.granted >= self.claim.current, at))
    }
}

/// Where there is enough for all, turns do not matter. Returns whether there was.
fn grant_in_full(equals: &mut [User], accounts: &mut [Account], asked: fn(&Claim) -> u32) -> bool {
    let missing =
        |user: &User| if user.stopped_by.is_none() { asked(&user.claim).saturating_sub(user.granted) } else { 0 };
    let mut served = 0;
    for user in equals.iter() {
        let pods = missing(user);
        if pods > 0 && user.room(accounts).0 < pods {
            break;
        }
        user.take(pods, accounts);
        served += 1;
    }
    if served < equals.len() {
        equals[..served].iter().for_each(|user| user.give_back(missing(user), accounts));
        return false;
    }
    equals.iter_mut().for_each(|user| user.granted += missing(user));
    true
}

/// Grants pods one at a time, each to the user whose turn it is.
fn share_out(equals: &mut [User], accounts: &mut [Account], asked: fn(&Claim) -> u32) {
    let wants_more = |user: &User| user.granted < asked(&user.claim) && user.stopped_by.is_none();
    let waiting = equals.iter().enumerate().filter(|(_, user)| wants_more(user));
    let mut turns: BinaryHeap<_> = waiting.map(|(at, user)| user.turn(at, accounts)).collect();
    loop {
        let alone = turns.len() == 1;
        let Some(mut next) = turns.peek_mut() else { return };
        let Reverse((_, _, at)) = *next;
        let user = &mut equals[at];
        let (room, tightest) = user.room(accounts);
        let pods = room.min(if alone { asked(&user.claim) - user.granted } else { 1 });
        user.take(pods, accounts);
        user.granted += pods;
        user.stopped_by = if room == 0 { tightest } else { None };
        if wants_more(user) {
            *next = user.turn(at, accounts);
        } else {
            PeekMut::pop(next);
        }
    }
}
