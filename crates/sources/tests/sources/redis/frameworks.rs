//! Each framework's layout, against its real library and its real worker.

use std::time::Duration;

use tidegate_core::reading::{Probe, QueueProbe, UnknownKind};
use tidegate_core::rule::QueueSelector;
use tidegate_lab::{App, Framework, Options, PASSWORD, Redis, Server, Task, eventually, eventually_eq, throughout};
use tidegate_sources::Config;

use super::documented_user;
use crate::reader::Reader;
use crate::suite::{self, Subject};

const AN_HOUR: Duration = Duration::from_secs(3600);

macro_rules! on_each {
    ($test:ident: $($name:ident = $framework:ident),*) => {
        mod $test {
            $(#[tokio::test]
            async fn $name() {
                super::$test(tidegate_lab::Framework::$framework).await;
            })*
        }
    };
    ($test:ident) => {
        on_each!($test: sidekiq = Sidekiq, bullmq = Bullmq, bullmq_5 = OldBullmq, bull = Bull, rq = Rq, dramatiq = Dramatiq);
    };
}

on_each!(waiting_running_and_due_jobs_count_and_later_ones_do_not);
on_each!(a_dead_workers_job_neither_vanishes_nor_counts_for_ever);
on_each!(it_passes_the_shared_suite: sidekiq = Sidekiq, bullmq = Bullmq, bull = Bull, rq = Rq, dramatiq = Dramatiq);
on_each!(a_paused_queue_has_only_what_runs: bullmq = Bullmq, bullmq_5 = OldBullmq, bull = Bull, rq = Rq);
on_each!(finished_jobs_are_counted_for_wait: bullmq = Bullmq, bull = Bull, rq = Rq);

async fn reaches(reader: &Reader, ready: u32, running: u32) {
    eventually_eq("what waits and what runs", (ready.into(), running.into()), async || reader.work("mail").await).await;
}

/// With the rights that the manual asks for, and no others.
async fn waiting_running_and_due_jobs_count_and_later_ones_do_not(framework: Framework) {
    let redis = Redis::start().await;
    let app = App::on(framework, redis.database()).await;
    app.database().query::<()>(&documented_user("+llen")).await;
    let reader = Reader::new(&app.url().replace(&format!(":{PASSWORD}"), "tidegate:PASSWORD"));
    app.send("mail", Task::held().after(AN_HOUR)).await;
    let later = reader.depth(Probe::queue("mail")).await;
    assert_eq!((later.ready, later.deferred), (0.0, Some(0.0)));

    app.send("timed", Task::held().after(Duration::from_secs(1))).await;
    eventually_eq("the due job", (1.0, 0.0), async || reader.work("timed").await).await;

    app.send_all("mail", [Task::held(), Task::held(), Task::held(), Task::held().priority(3)]).await;
    reaches(&reader, 4, 0).await;
    eventually_eq("the pattern", vec![("mail".to_owned(), 4.0)], async || reader.matches("ma*", None).await).await;

    let _worker = app.worker("mail").spawn();
    let all_count = async || {
        let (ready, running) = reader.work("mail").await;
        (running > 0.0 && ready + running == 4.0 && app.truth().running().len() == 1)
            .then_some(())
            .ok_or((ready, running))
    };
    eventually("the running job to count", all_count).await;
    app.release_all();
    reaches(&reader, 0, 0).await;
    assert_eq!(reader.advice("mail").await.iter().map(|advice| advice.code).collect::<Vec<_>>(), ["sigterm"]);
    assert_eq!(app.database().query::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
}

async fn a_dead_workers_job_neither_vanishes_nor_counts_for_ever(framework: Framework) {
    let app = App::start(framework).await;
    let (reader, program) = (Reader::new(&app.url()), app.worker("mail").env("IMPATIENT", "1"));
    let (task, worker) = (app.send("mail", Task::held()).await, program.spawn());
    app.wait_for_start(&task).await;
    reaches(&reader, 0, 1).await;
    worker.process.kill_all();
    assert_eq!(Reader::new(&app.url()).work("mail").await, (0.0, 1.0));

    // These two have no setting for it, so their clocks are put forward.
    let database = app.database();
    if framework == Framework::Sidekiq {
        for key in database.query::<Vec<String>>(&["KEYS", "*:work*"]).await {
            assert!((1..=60).contains(&database.query::<i64>(&["TTL", &key]).await));
            database.query::<()>(&["PEXPIRE", &key, "1"]).await;
        }
    } else if framework == Framework::Rq {
        for entry in database.query::<Vec<String>>(&["ZRANGE", "rq:wip:mail", "0", "-1"]).await {
            database.query::<()>(&["ZADD", "rq:wip:mail", "1", &entry]).await;
        }
        assert_eq!(reader.work("mail").await, (0.0, 1.0), "only a worker would fail or retry it");
    }
    app.release(&task);
    let _next = program.spawn();
    reaches(&reader, 0, 0).await;
}

async fn a_paused_queue_has_only_what_runs(framework: Framework) {
    let app = App::start(framework).await;
    let (reader, _worker) = (Reader::new(&app.url()), app.worker("mail").spawn());
    app.send_all("mail", vec![Task::held(); 3]).await;
    reaches(&reader, 2, 1).await;
    app.pause("mail").await;
    app.send("mail", Task::held()).await;
    reaches(&reader, 0, 1).await;
    assert!(reader.advice("mail").await.iter().any(|advice| advice.code == "queue_paused"));
}

fn with_counters(queue: &str) -> Probe {
    let selector = QueueSelector::Name(queue.into());
    Probe::Queue(QueueProbe { selector, group: None, offset_reset: None, counters: true })
}

async fn finished_jobs_are_counted_for_wait(framework: Framework) {
    let app = App::start(framework).await;
    let reader = Reader::new(&app.url());
    let finished = async || reader.depth(with_counters("mail")).await.finished;
    let before = finished().await.unwrap();
    app.send_all("mail", vec![Task::seconds(0.0); 5]).await;
    app.send_all("mail", [Task::held(), Task::held(), Task::held().after(AN_HOUR)]).await;
    assert_eq!(finished().await, Some(before));
    let _worker = app.worker("mail").spawn();
    eventually_eq("the finished jobs", Some(before + 5.0), finished).await;
}

#[tokio::test]
async fn the_jobs_of_an_rq_worker_that_could_not_be_read_are_not_counted_again() {
    let app = App::start(Framework::Rq).await;
    let reader = Reader::new(&app.url());
    let finished = async || reader.depth(with_counters("mail")).await.finished;
    app.send_all("mail", vec![Task::seconds(0.0); 5]).await;
    let worker = app.worker("mail").spawn();
    eventually_eq("the finished jobs", Some(5.0), finished).await;
    drop(worker);

    let redis = app.database();
    let key: String = redis.query(&["SRANDMEMBER", "rq:workers:mail"]).await;
    let has_five = async || finished().await == Some(5.0);
    redis.query::<()>(&["RENAME", &key, "aside"]).await;
    redis.query::<()>(&["SET", &key, "not a hash"]).await;
    throughout(Duration::from_secs(1), "the count stays", has_five).await;
    redis.query::<()>(&["RENAME", "aside", &key]).await;
    throughout(Duration::from_secs(1), "the count stays", has_five).await;
}

struct Filled(Redis, App);

impl Subject for Filled {
    fn config(&self, password: &str) -> Config {
        Config::from_url(&self.1.url().replace(PASSWORD, password)).unwrap()
    }

    fn server(&self) -> &Server {
        self.0.server()
    }

    async fn create(&self, queue: &str, messages: usize) {
        self.1.send_all(queue, vec![Task::held(); messages]).await;
        self.1.database().query::<()>(&["SAVE"]).await;
    }

    fn missing(&self) -> Option<UnknownKind> {
        None
    }
}

async fn it_passes_the_shared_suite(framework: Framework) {
    let redis = Redis::start_with(Options::default()).await;
    let app = App::on(framework, redis.database()).await;
    suite::conforms(&Filled(redis, app)).await;
}

#[tokio::test]
async fn a_wrong_layout_or_name_is_pointed_out_with_what_mends_it() {
    let app = App::start(Framework::Bullmq).await;
    app.send("jobs", Task::held()).await;
    for (layout, queue) in [("rq", "jobs"), ("celery", "jobs"), ("list", "bull:default:wait")] {
        let advice = Reader::new(&format!("{}?layout={layout}", app.database().url())).advice(queue).await;
        let near = advice.iter().find(|advice| advice.code == "near_match").unwrap();
        assert!(near.fix.contains(r#"`?layout=bullmq`, and name the queue "jobs""#), "{near:?}");
    }
}

#[tokio::test]
async fn other_priority_steps_are_pointed_out_with_their_options() {
    let database = Redis::shared().await.database();
    for key in ["media:1", "media:5"] {
        database.query::<()>(&["LPUSH", key, "{}"]).await;
    }
    let advice = Reader::new(&database.url()).advice("media").await;
    assert!(advice[0].fix.contains("`?sep=:&priority_steps=0,1,5`"), "{advice:?}");
    assert_eq!(Reader::new(&format!("{}?sep=:&priority_steps=0,1,5", database.url())).work("media").await, (2.0, 0.0));
}

#[tokio::test]
async fn a_key_of_the_wrong_type_harms_no_other_queue_and_a_thousand_queues_take_one_connection() {
    let redis = Redis::shared().await;
    for (layout, key) in
        [("sidekiq", "queue:q0"), ("bullmq", "bull:q0:wait"), ("rq", "rq:queue:q0"), ("dramatiq", "dramatiq:q0")]
    {
        let (database, proxy) = (redis.database(), tidegate_lab::Proxy::to(redis.server().address()));
        database.query::<()>(&["SET", key, "text"]).await;
        let reader = Reader::new(&proxy.reroute(&format!("{}?layout={layout}", database.url())));
        let probes: Vec<_> = (0..1000).map(|number| Probe::queue(format!("q{number}"))).collect();
        let readings = reader.read(&probes).await;
        assert!(crate::watch::unknown(readings[0].clone()).detail.contains("WRONGTYPE"), "{layout}");
        assert!(readings[1..].iter().all(|reading| crate::watch::work(reading) == Some(0.0)), "{layout}");
        assert_eq!(proxy.open_connections(), 1, "{layout}");
    }
}
