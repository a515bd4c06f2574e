//! What every kind of source must do. A new kind implements [`Subject`] and calls [`conforms`] from one test.

use tidegate_core::reading::{Probe, Reading, UnknownKind};
use tidegate_lab::{PASSWORD, Server};
use tidegate_sources::Config;

use crate::watch::{Watch, work};

pub trait Subject {
    /// The source, as `default`, logging in with this password. [`PASSWORD`] is the right one.
    fn config(&self, password: &str) -> Config;

    /// A private server, since the suite stops and freezes it.
    fn server(&self) -> &Server;

    /// Makes a queue that holds this many messages, in a way that survives a restart.
    async fn create(&self, queue: &str, messages: usize);

    fn probe(&self, queue: &str) -> Probe {
        Probe::queue(queue)
    }

    /// What a queue that was never made reads as. `None` where it cannot be told from an empty one.
    fn missing(&self) -> Option<UnknownKind> {
        Some(UnknownKind::Missing)
    }
}

pub async fn conforms(subject: &impl Subject) {
    subject.create("empty", 0).await;
    subject.create("filled", 7).await;
    let [empty, filled, missing] = ["empty", "filled", "missing"].map(|queue| subject.probe(queue));
    let watch = Watch::config(&subject.config(PASSWORD), &[empty.clone(), filled.clone(), missing.clone()]);
    watch.until_work(&empty, 0.0).await;
    watch.until_work(&filled, 7.0).await;
    a_missing_queue_is_named_and_harms_no_other(subject, &watch, &missing).await;
    a_wrong_password_is_reported_and_not_shown(subject, &filled).await;

    let settled = watch.history(&filled).len();
    subject.server().freeze();
    is_blind(&watch, &filled).await;
    subject.server().thaw();
    has_recovered(&watch, &filled).await;

    subject.server().stop().await;
    is_blind(&watch, &filled).await;
    subject.server().start().await;
    has_recovered(&watch, &filled).await;

    for reading in &watch.history(&filled)[settled..] {
        assert!(work(reading).is_none_or(|work| work == 7.0), "a fault made the queue read as {reading:?}");
        assert!(!format!("{reading:?}").contains(PASSWORD));
    }
}

async fn a_missing_queue_is_named_and_harms_no_other(subject: &impl Subject, watch: &Watch, missing: &Probe) {
    match subject.missing() {
        Some(kind) => assert_eq!(watch.until_unknown(missing, "missing").await.kind, kind),
        None => watch.until_work(missing, 0.0).await,
    }
    assert_eq!(watch.health().error, None);
}

async fn a_wrong_password_is_reported_and_not_shown(subject: &impl Subject, probe: &Probe) {
    let watch = Watch::config(&subject.config("not-the-passw0rd"), std::slice::from_ref(probe));
    is_blind(&watch, probe).await;
    let said = format!("{:?} {:?}", watch.history(probe), watch.health());
    assert!(!said.contains("not-the-passw0rd"), "{said}");
}

async fn is_blind(watch: &Watch, probe: &Probe) {
    let failed = |reading: &Reading| matches!(reading, Reading::Unknown(why) if why.kind == UnknownKind::Failed);
    watch.until_that(probe, |reading| (failed(reading) && watch.health().error.is_some()).then_some(())).await;
}

async fn has_recovered(watch: &Watch, probe: &Probe) {
    watch
        .until_that(probe, |reading| (work(reading) == Some(7.0) && watch.health().error.is_none()).then_some(()))
        .await;
}
