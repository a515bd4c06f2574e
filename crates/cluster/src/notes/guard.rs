//! The guard's notes: the label and annotation `tidegate/guard`, and the annotation `tidegate/leaving`.
//!
//! These make the webhook hold a pod. So whatever cannot be read leads to a hold that ends, or to none.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tidegate_core::guard::{GuardMark, Retirement, RetirementCause};
use tidegate_core::rule::Guard;
use tidegate_core::time::Brief;
use tidegate_core::workload::Notes;
use tidegate_core::{Name, Time};

use super::stored::{self, Unknown};
use super::{Patch, PodPatch};
use crate::objects::pod::is_detached;
use crate::objects::{Annotations, Metadata};
use crate::text;

pub const GUARD: &str = "tidegate/guard";
pub const LEAVING: &str = "tidegate/leaving";
/// Far above any rule's timeout. A record that would hold a pod for longer is garbage.
const LONGEST_HOLD: Duration = Duration::from_hours(400 * 24);
/// A fleet has as many different marks as its rules have timeouts.
const SHARED_MARKS: usize = 64;

#[derive(Serialize, Deserialize)]
struct StoredMark {
    /// As rules write it, such as `1h30m`.
    timeout: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Name>,
}

#[derive(Serialize, Deserialize)]
struct StoredRetirement {
    cause: RetirementCause,
    since: Timestamp,
    until: Timestamp,
}

/// Adds them to the pod's other notes.
pub fn read(pod: &Metadata, notes: &mut Notes) {
    let (mark, retirement) = (mark(&pod.annotations), retirement(&pod.annotations));
    for Unknown(why) in [mark.as_ref().err(), retirement.as_ref().err()].into_iter().flatten() {
        notes.unknown_fence.get_or_insert_with(|| why.clone());
    }
    notes.retirement = retirement.ok().flatten().map(Arc::new);
    // This release leaves a pod with an unknown record alone, and so would never end its hold.
    if is_labelled(pod) && notes.unknown_fence.is_none() {
        let unsigned = GuardMark { timeout: Guard::default().timeout, by: None };
        notes.guard = Some(shared(mark.ok().flatten().unwrap_or(unsigned)));
    }
}

pub fn write(pod: &Metadata, notes: &Notes, patch: &mut PodPatch) -> Result<(), Unknown> {
    write_mark(pod, notes.guard.as_deref(), patch)?;
    write_retirement(pod, notes.retirement.as_deref(), &mut patch.annotations)
}

fn is_labelled(pod: &Metadata) -> bool {
    pod.labels.get(GUARD).is_some_and(|value| value == "true")
}

fn write_mark(pod: &Metadata, wanted: Option<&GuardMark>, patch: &mut PodPatch) -> Result<(), Unknown> {
    match (mark(&pod.annotations), wanted) {
        (Err(unknown), Some(_)) => return Err(unknown),
        (Err(_), None) => return Ok(()),
        // Writing it again would drop any keys that a later release added.
        (Ok(Some(present)), Some(wanted)) if present == *wanted => {}
        (Ok(_), wanted) => {
            let record =
                wanted.map(|mark| StoredMark { timeout: Brief(mark.timeout).to_string(), by: mark.by.clone() });
            patch.annotations.insert(GUARD.to_owned(), record.and_then(stored::to_text));
        }
    }
    patch.labels.insert(GUARD.to_owned(), wanted.map(|_| "true".to_owned()));
    Ok(())
}

fn write_retirement(pod: &Metadata, wanted: Option<&Retirement>, patch: &mut Patch) -> Result<(), Unknown> {
    match (retirement(&pod.annotations), wanted) {
        (Err(unknown), Some(_)) => return Err(unknown),
        (Err(_), None) => {}
        // A detached pod keeps the record, which is the only sign that the guard detached it.
        (Ok(_), None) if is_detached(pod) => {}
        (Ok(Some(present)), Some(wanted)) if present == *wanted => {}
        (Ok(_), wanted) => _ = patch.insert(LEAVING.to_owned(), wanted.and_then(retirement_text)),
    }
    Ok(())
}

pub fn retirement_text(&Retirement { cause, since, until }: &Retirement) -> Option<String> {
    stored::to_text(StoredRetirement { cause, since: since.timestamp(), until: until.timestamp() })
}

fn mark(annotations: &Annotations) -> Result<Option<GuardMark>, Unknown> {
    let Some(json) = stored::load(annotations, GUARD)? else { return Ok(None) };
    let Ok(StoredMark { timeout, by }) = StoredMark::deserialize(json) else { return Ok(None) };
    let timeout = timeout.parse::<SignedDuration>().ok().and_then(|timeout| Duration::try_from(timeout).ok());
    let timeout = timeout.filter(|timeout| *timeout < LONGEST_HOLD);
    Ok(timeout.map(|timeout| GuardMark { timeout, by: by.as_deref().map(text::message) }))
}

fn retirement(annotations: &Annotations) -> Result<Option<Retirement>, Unknown> {
    let Some(json) = stored::load(annotations, LEAVING)? else { return Ok(None) };
    let Ok(StoredRetirement { cause, since, until }) = StoredRetirement::deserialize(json) else { return Ok(None) };
    let retirement = Retirement { cause, since: since.into(), until: until.into() };
    let ends_in_time = retirement.until <= Time::from(Timestamp::now()) + LONGEST_HOLD;
    Ok(ends_in_time.then_some(retirement))
}

/// One copy of a mark that every pod of a fleet carries.
fn shared(mark: GuardMark) -> Arc<GuardMark> {
    static POOL: Mutex<Vec<Arc<GuardMark>>> = Mutex::new(Vec::new());
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = pool.iter().find(|known| ***known == mark) {
        return known.clone();
    }
    if pool.len() >= SHARED_MARKS {
        pool.clear();
    }
    let mark = Arc::new(mark);
    pool.push(mark.clone());
    mark
}

#[cfg(test)]
mod tests;
