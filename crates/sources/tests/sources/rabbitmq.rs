//! What RabbitMQ's queues read as.

use reqwest::Method;
use serde_json::json;
use tidegate_core::reading::{Depth, Probe, QueueProbe, Reading, UnknownKind};
use tidegate_lab::{Proxy, RabbitMq, Vhost, eventually};
use tidegate_sources::{Config, Link};

use crate::gateway;
use crate::reader::pattern;
use crate::watch::{Watch, read, unknown, work};

async fn vhost() -> Vhost {
    RabbitMq::shared().await.vhost().await
}

fn watch(url: &str, probe: &Probe) -> Watch {
    Watch::url(url, std::slice::from_ref(probe))
}

fn depth(ready: u32, unacknowledged: u32) -> Reading {
    Reading::Queue(Depth::new(ready.into(), unacknowledged.into()))
}

#[tokio::test]
async fn two_waiting_and_one_unacknowledged_are_three_until_the_last_is_acknowledged() {
    for kind in ["classic", "quorum"] {
        let (vhost, probe) = (vhost().await, Probe::queue("jobs"));
        vhost.declare_typed("jobs", kind).await;
        vhost.publish("jobs", 3).await;
        let held = vhost.hold("jobs", 1).await;
        let watch = watch(&vhost.url(), &probe);
        watch.until(&probe, depth(2, 1)).await;
        vhost.purge("jobs").await;
        watch.until(&probe, depth(0, 1)).await;
        held.acknowledge().await;
        watch.until(&probe, depth(0, 0)).await;
    }
}

#[tokio::test]
async fn work_stays_the_same_while_messages_are_taken_and_given_back() {
    let (vhost, probe) = (vhost().await, Probe::queue("jobs"));
    vhost.declare("jobs").await;
    vhost.publish("jobs", 20).await;
    let watch = watch(&vhost.url(), &probe);
    for _ in 0..4 {
        watch.until(&probe, depth(20, 0)).await;
        let held = vhost.hold("jobs", 20).await;
        watch.until(&probe, depth(0, 20)).await;
        held.requeue().await;
    }
    for reading in watch.history(&probe) {
        let whole = matches!(reading, Reading::Queue(depth) if depth != Depth::ready_only(depth.ready));
        assert!(!whole || work(&reading) == Some(20.0), "{reading:?}");
    }
}

#[tokio::test]
async fn any_name_works_in_the_default_vhost_however_its_url_ends() {
    let vhost = RabbitMq::shared().await.default_vhost();
    let (base, management) = (vhost.broker_url(), RabbitMq::shared().await.management_address());
    let base = base.trim_end_matches("%2F").trim_end_matches('/');
    vhost.declare_all((0..60).map(|n| format!("bystander-{n}"))).await;
    for (name, ending) in [("billing/eu", ""), ("a+b c%2F#?", "//"), ("größe", "/"), ("..", "/%2F")] {
        let probe = Probe::queue(name);
        vhost.declare(name).await;
        vhost.publish(name, 3).await;
        let watch = watch(&format!("{base}{ending}?management=http://{management}"), &probe);
        watch.until(&probe, depth(3, 0)).await;
        // By now the queue is asked for by name, in the URL's path.
        let _held = vhost.hold(name, 1).await;
        vhost.purge(name).await;
        watch.until(&probe, depth(0, 1)).await;
    }
}

#[tokio::test]
async fn bad_queues_are_named_while_the_others_stay_fresh_on_one_connection() {
    let vhost = vhost().await;
    vhost.declare("m-good").await;
    vhost.declare_typed("log", "stream").await;
    let proxy = Proxy::to(RabbitMq::shared().await.server().address());
    let [good, stream, long, late] = ["m-good", "log", &"x".repeat(256), "absent-7"].map(Probe::queue);
    let absent = (0..20).flat_map(|n| [format!("absent-{n}"), format!("z-absent-{n}")]).map(Probe::queue);
    let probes: Vec<_> = absent.chain([good.clone(), stream.clone(), long.clone()]).collect();
    let watch = Watch::url(&proxy.reroute(&vhost.url()), &probes);
    assert_eq!(watch.until_unknown(&late, "queue `absent-7` does not exist").await.kind, UnknownKind::Missing);
    watch.until_unknown(&stream, "is a stream").await;
    watch.until_unknown(&long, "255 bytes").await;
    vhost.publish("m-good", 4).await;
    watch.until(&good, depth(4, 0)).await;
    vhost.declare("absent-7").await;
    watch.until(&late, depth(0, 0)).await;
    assert_eq!(proxy.accepted_connections() as u64, 1 + watch.health().failures);

    watch.sources.set_probes([].into());
    eventually("the unused connection to close", async || proxy.open_connections() == 0).await;
}

#[tokio::test]
async fn an_exclusive_queue_is_counted_through_the_management_api() {
    let (vhost, probe) = (vhost().await, Probe::queue("private"));
    let (_owner, channel) = vhost.connect().await;
    let exclusive = lapin::options::QueueDeclareOptions { exclusive: true, ..Default::default() };
    channel.queue_declare("private".into(), exclusive, Default::default()).await.unwrap();
    vhost.publish("private", 2).await;
    watch(&vhost.url(), &probe).until(&probe, depth(2, 0)).await;
    watch(&format!("{}?management=off", vhost.broker_url()), &probe).until_unknown(&probe, "exclusive").await;
}

#[tokio::test]
async fn stopped_queues_are_unknown_and_never_empty() {
    let (rabbit, vhost) = (RabbitMq::shared().await, vhost().await);
    let probes = ["classic", "quorum"].map(Probe::queue);
    for kind in ["classic", "quorum"] {
        vhost.declare_typed(kind, kind).await;
        vhost.publish(kind, 15).await;
    }
    let watch = Watch::url(&vhost.url(), &probes);
    for probe in &probes {
        watch.until(probe, depth(15, 0)).await;
    }
    let stop = format!(
        r#"Pid = fun(Name) -> {{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"{}">>, queue, Name)), amqqueue:get_pid(Q) end,
           ok = ra:stop_server(quorum_queues, Pid(<<"quorum">>)),
           ok = gen_server:stop(Pid(<<"classic">>), shutdown, 60000)."#,
        vhost.name()
    );
    rabbit.control(&["eval", &stop]).await;
    for probe in &probes {
        assert_eq!(watch.until_unknown(probe, "unavailable").await.kind, UnknownKind::Failed);
        assert!(watch.history(probe).iter().all(|reading| work(reading).is_none_or(|work| work == 15.0)));
    }
}

#[tokio::test]
async fn a_pattern_counts_its_queues_and_leaves_out_celerys_own() {
    let (vhost, probe) = (vhost().await, pattern("*", None));
    let names = ["mail", "celery@pod.celery.pidbox", "celeryev.1234", "celery_delayed_3"];
    vhost.declare_all(names).await;
    vhost.declare_typed("log", "stream").await;
    for name in names.into_iter().chain(["log"]) {
        vhost.publish(name, 1).await;
    }
    let watch = Watch::url(&vhost.url(), &[probe.clone(), pattern("Mail*", None)]);
    watch.until(&probe, Reading::Matches(vec![("mail".into(), Ok(Depth::new(1.0, 0.0)))])).await;
    watch.until(&pattern("Mail*", None), Reading::Matches(Vec::new())).await;
    vhost.declare_typed("orders", "quorum").await;
    vhost.publish("orders", 5).await;
    watch.until_work(&probe, 6.0).await;
}

/// The listing is one reply whatever its size, so the broker's part is shown above with a few real queues.
#[tokio::test]
async fn a_pattern_counts_2000_of_7000_queues_once_and_a_cut_listing_is_unknown() {
    let queue = |n| {
        let name = format!("{}-{n}", if n % 7 < 2 { "tenant" } else { "other" });
        json!({"name": name, "type": "classic", "messages_ready": 2, "messages_unacknowledged": 1})
    };
    let listing = json!((0..7000).map(queue).collect::<Vec<_>>()).to_string();
    let (broker, probe) = (vhost().await.broker_url(), pattern("tenant-*", None));
    let url = async |body: &str| format!("{broker}?management=http://{}", gateway::always(body).await);
    watch(&url(&listing).await, &probe).until_work(&probe, 6000.0).await;
    watch(&url(&listing[..listing.len() / 2]).await, &probe).until_unknown(&probe, "cut short").await;
}

#[tokio::test]
async fn counts_that_the_api_leaves_out_are_not_zero() {
    let vhost = vhost().await;
    vhost.declare_all(["q-counted", "q-named"]).await;
    vhost.publish("q-named", 2).await;
    let listing = json!([
        {"name": "q-counted", "type": "classic", "messages_ready": 4, "messages_unacknowledged": 1},
        {"name": "q-matched", "type": "classic"},
        {"name": "q-named", "type": "quorum"},
    ]);
    let url = format!("{}?management=http://{}", vhost.broker_url(), gateway::always(listing).await);
    let probe = pattern("q-*", None);
    let matches = |reading: &Reading| if let Reading::Matches(queues) = reading { Some(queues.clone()) } else { None };
    let queues = watch(&url, &probe).until_that(&probe, matches).await;
    assert_eq!(queues[0].1, Ok(Depth::new(4.0, 1.0)));
    assert_eq!(queues[1].1.as_ref().unwrap_err().kind, UnknownKind::Failed);
    assert_eq!(queues[2].1, Ok(Depth::ready_only(2.0)));
}

#[tokio::test]
async fn while_the_management_api_is_gone_or_hangs_ready_counts_stay_live() {
    let (vhost, probe) = (vhost().await, Probe::queue("jobs"));
    vhost.declare("jobs").await;
    let proxy = Proxy::to(RabbitMq::shared().await.management_address());
    let watch = watch(&proxy.reroute(&vhost.url()), &probe);
    for (fault, ready) in [(Proxy::cut as fn(&Proxy), 1), (Proxy::stall, 2)] {
        watch.until(&probe, depth(ready - 1, 0)).await;
        fault(&proxy);
        vhost.publish("jobs", 1).await;
        watch.until(&probe, Reading::Queue(Depth::ready_only(ready.into()))).await;
        proxy.mend();
    }
    watch.until(&probe, depth(2, 0)).await;
    let config = Config::from_url(&format!("{}?management=off", vhost.broker_url())).unwrap();
    assert!(unknown(read(&config, &pattern("*", None)).await).detail.contains("management API"));
}

#[tokio::test]
async fn counts_acknowledgements_when_asked_and_tells_who_holds_messages() {
    let vhost = vhost().await;
    vhost.declare("jobs").await;
    vhost.publish("jobs", 9).await;
    vhost.hold("jobs", 4).await.acknowledge().await;
    let _held = vhost.hold("jobs", 2).await;
    let Probe::Queue(plain) = Probe::queue("jobs") else { unreachable!() };
    let probe = Probe::Queue(QueueProbe { counters: true, ..plain });
    let watch = watch(&vhost.url(), &probe);
    watch.until(&probe, Reading::Queue(Depth { finished: Some(4.0), ..Depth::new(3.0, 2.0) })).await;
    eventually("one peer to hold two messages", async || {
        let peers = watch.sources.unacknowledged_by_peer("default").await?;
        peers.iter().map(|(peer, held)| (peer.is_loopback(), *held)).eq([(true, 2)]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn advises_on_typos_risky_settings_and_a_missing_management_api() {
    let (rabbit, vhost) = (RabbitMq::shared().await, vhost().await);
    vhost.declare_all(["Mail", "slow", "fine"]).await;
    let policy = json!({"pattern": "^slow$", "definition": {"consumer-timeout": 60_000, "expires": 3_600_000}});
    rabbit.manage(Method::PUT, &format!("policies/{}/risky", vhost.name()), policy).await;
    let codes = async |url: String| {
        let link = Link::new(Config::from_url(&url).unwrap().source("default").unwrap().clone());
        let advice = link.advise(&["mail", "slow", "fine"].map(Probe::queue)).await.unwrap_or_default();
        advice.iter().map(|advice| advice.code).collect::<Vec<_>>()
    };
    let expected = vec!["near_match", "queue_expires", "consumer_timeout"];
    tidegate_lab::eventually_eq("the advice", expected, async || codes(vhost.url()).await).await;
    assert_eq!(codes(format!("{}?management=off", vhost.broker_url())).await, ["ready_only"]);
}
