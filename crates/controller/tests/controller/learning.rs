//! What is learned goes to the archive, comes back in the next term, and never holds scaling up.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use tidegate_controller::ports::{ARCHIVE_PARTS, Archive, Failure};
use tidegate_core::Run;
use tidegate_core::usage::Period;
use tokio::time::sleep;

use crate::scene::{Scene, rule, secs};

#[derive(Default)]
struct Stored {
    parts: BTreeMap<usize, Vec<u8>>,
    aside: BTreeMap<usize, Vec<u8>>,
    writes: usize,
    refuses: bool,
    hangs: bool,
}

#[derive(Default)]
struct Shelves(Mutex<Stored>);

impl Shelves {
    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap()
    }

    async fn reach(&self) -> Result<(), Failure> {
        if self.lock().hangs {
            std::future::pending::<()>().await;
        }
        if self.lock().refuses { Err("forbidden".into()) } else { Ok(()) }
    }
}

#[async_trait]
impl Archive for Shelves {
    fn name(&self, part: usize) -> String {
        format!("part {part}")
    }

    async fn read(&self, part: usize) -> Result<Option<Vec<u8>>, Failure> {
        self.reach().await.map(|()| self.lock().parts.get(&part).cloned())
    }

    async fn write(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure> {
        self.reach().await?;
        self.lock().writes += 1;
        self.lock().parts.insert(part, bytes);
        Ok(())
    }

    async fn set_aside(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure> {
        self.reach().await.map(|()| drop(self.lock().aside.insert(part, bytes)))
    }
}

fn scene() -> (Scene, Arc<Shelves>) {
    let (mut scene, archive) = (Scene::new(&[("mail", 0)]), Arc::new(Shelves::default()));
    scene.archive = Some(archive.clone());
    (scene, archive)
}

/// Five pods for 100 s.
async fn burst(scene: &Scene) {
    scene.queue("mail", 5);
    scene.reaches("mail", 5, secs(2)).await;
    sleep(secs(100)).await;
    scene.queue("mail", 0);
    scene.reaches("mail", 0, secs(2)).await;
}

/// In whole bursts.
fn recorded(scene: &Scene) -> f64 {
    let usage = scene.shared.read().fleet.consumers().flat_map(|consumer| consumer.usage()).collect::<Vec<_>>();
    (Period::sum(usage).map_or(0.0, |sum| sum.pod_seconds) / 500.0).round()
}

fn problems(scene: &Scene) -> String {
    scene.shared.read().archive.problems().cloned().collect()
}

#[tokio::test(start_paused = true)]
async fn usage_outlives_a_crash_and_a_new_term_and_nothing_is_written_at_rest() {
    let (mut scene, archive) = scene();
    scene.start([rule("mail")]).await;
    burst(&scene).await;
    sleep(secs(65)).await;
    let writes = archive.lock().writes;
    sleep(secs(600)).await;
    assert_eq!(archive.lock().writes, writes);

    scene.start([rule("mail")]).await;
    burst(&scene).await;
    sleep(secs(65)).await;
    scene.world().term = Some(2);
    sleep(secs(5)).await;
    assert_eq!((recorded(&scene), problems(&scene)), (2.0, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_stop_saves_what_is_not_yet_due() {
    let (mut scene, archive) = scene();
    scene.start([rule("mail")]).await;
    scene.queue("mail", 0);
    sleep(secs(5)).await;
    scene.queue("mail", 10);
    sleep(secs(45)).await;
    assert_eq!(archive.lock().writes, 1);
    scene.stop.cancel();
    scene.within(secs(2), "a save", |_| archive.lock().writes == 2).await;
}

#[tokio::test(start_paused = true)]
async fn corrupt_state_is_reported_and_set_aside_and_scaling_goes_on() {
    let (mut scene, archive) = scene();
    archive.lock().parts = (0..ARCHIVE_PARTS).map(|part| (part, b"rubbish".to_vec())).collect();
    scene.start([rule("mail")]).await;
    burst(&scene).await;
    assert!(problems(&scene).starts_with("the learned state in part 0 is set aside"), "{}", problems(&scene));
    assert_eq!((scene.logged("it is corrupt"), archive.lock().aside.len()), (ARCHIVE_PARTS, ARCHIVE_PARTS));
    assert_eq!(archive.lock().parts.values().filter(|bytes| *bytes != b"rubbish").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn what_could_not_be_read_is_not_overwritten_and_is_added_once_it_can_be() {
    let (mut scene, archive) = scene();
    scene.start([rule("mail")]).await;
    burst(&scene).await;
    sleep(secs(65)).await;

    archive.lock().refuses = true;
    scene.start([rule("mail")]).await;
    burst(&scene).await;
    assert!(problems(&scene).contains("cannot read the learned state") && scene.logged("forbidden") == 1);
    assert_eq!(recorded(&scene), 1.0);
    archive.lock().refuses = false;
    scene.within(secs(35), "both bursts", |scene| recorded(scene) == 2.0 && problems(scene).is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn an_archive_that_hangs_holds_up_neither_scaling_nor_a_stop() {
    let (mut scene, archive) = scene();
    archive.lock().hangs = true;
    scene.start([rule("mail")]).await;
    burst(&scene).await;
    scene.stop.cancel();
    scene.within(secs(3), "the end", Scene::has_ended).await;
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing() {
    let (mut scene, archive) = scene();
    archive.lock().parts.insert(0, b"rubbish".to_vec());
    scene.settings.run = Run::Dry;
    scene.queue("mail", 5);
    scene.start([rule("mail")]).await;
    sleep(secs(120)).await;
    assert!(problems(&scene).contains("corrupt"));
    let stored = archive.lock();
    assert_eq!((stored.writes, stored.aside.len()), (0, 0));
}
