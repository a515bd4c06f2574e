//! Watches the objects, and yields the rules in force whenever they or their problems change.

use std::time::Duration;

use tidegate_cluster::{Access, ApiError, CustomEvent, REFUSALS_BELIEVED};
use tidegate_core::rule::Context;
use tidegate_formats::draft::Snapshot;
use tidegate_formats::problem::Problem;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::{Objects, Scope, connect, custom_kind};
use crate::Error;

/// Changes within this time of a snapshot share the next one, so no team can keep the controller loading rules.
const LEAST_GAP: Duration = Duration::from_millis(400);

struct Watched {
    scope: Scope,
    was_listed: bool,
    is_refused: bool,
    failure: Option<ApiError>,
}

pub async fn follow(
    access: Access,
    context: Context,
    objects: Objects,
    updates: mpsc::Sender<Result<Snapshot, Error>>,
) {
    let cluster = match connect(access).await {
        Ok(cluster) => cluster,
        Err(error) => return drop(updates.send(Err(error)).await),
    };
    let scopes = Scope::rules(&context).into_iter().chain([Scope::budgets(&context)]);
    let mut all: Vec<_> =
        scopes.map(|scope| Watched { scope, was_listed: false, is_refused: false, failure: None }).collect();
    let mut watch = cluster.watch_custom(all.iter().map(|it| (custom_kind(it.scope.kind), it.scope.namespace.clone())));
    let (mut has_changes, mut is_initial_list_done, mut next_snapshot_at) = (false, false, Instant::now());
    loop {
        tokio::select! {
            (index, event) = watch.next() => has_changes |= all[index].apply(event, &objects).await,
            () = sleep_until(next_snapshot_at), if has_changes => {
                has_changes = false;
                is_initial_list_done |= has_listed_enough(&all);
                let Some(update) = update(&all, is_initial_list_done.then(|| objects.snapshot())) else { continue };
                if updates.send(update).await.is_err() {
                    return;
                }
                next_snapshot_at = Instant::now() + LEAST_GAP;
            }
        }
    }
}

/// With only a part of the rules, the others' pods would lose their guard and not count in budgets. But one namespace
/// that we may not read must not hold up the rest.
fn has_listed_enough(all: &[Watched]) -> bool {
    all.iter().all(|it| it.was_listed || it.is_refused) && all.iter().any(|it| it.was_listed)
}

fn update(all: &[Watched], snapshot: Option<Snapshot>) -> Option<Result<Snapshot, Error>> {
    let mut failures = all.iter().filter_map(|it| Some((it, it.scope.failure(it.failure.as_ref()?))));
    let Some(mut snapshot) = snapshot else { return failures.next().map(|(_, error)| Err(error)) };
    let problems = failures.map(|(it, error)| {
        let kept = if it.was_listed { " (those that were last read stay in force)" } else { "" };
        Problem::error(format!("{error}{kept}"))
    });
    snapshot.problems = problems.chain(snapshot.problems).collect();
    Some(Ok(snapshot))
}

impl Watched {
    /// Returns whether the rules or their problems may have changed.
    async fn apply(&mut self, event: CustomEvent, objects: &Objects) -> bool {
        match event {
            CustomEvent::Listed(listed) => {
                let has_changed = objects.replace(&self.scope, listed).await;
                let is_first = !std::mem::replace(&mut self.was_listed, true);
                if is_first {
                    self.failure = None;
                }
                has_changed || is_first
            }
            CustomEvent::Changed(object) => objects.put(self.scope.kind, *object),
            CustomEvent::Deleted(object) => {
                objects.delete(self.scope.kind, &object);
                true
            }
            CustomEvent::Failed { error, in_a_row } => {
                let is_refused = error.is_forbidden() && in_a_row >= REFUSALS_BELIEVED;
                let is_same = self.failure.as_ref().is_some_and(|earlier| earlier.to_string() == error.to_string());
                let has_changed = !is_same || is_refused != self.is_refused;
                self.is_refused = is_refused;
                self.failure = Some(error);
                has_changed
            }
            CustomEvent::Recovered => self.failure.take().is_some(),
        }
    }
}
