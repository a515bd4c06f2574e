//! What the web side costs the controller, beside one pass of decisions: `./dev bench web-cost`.
//!
//! Times are this thread's CPU time. Requests come over loopback from another thread.

use std::error::Error;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use tidegate_core::reading::{Abilities, Catalog, Depth, Probe, Reading, Sweep};
use tidegate_core::rule::QueueRule;
use tidegate_core::workload::{Pod, Stage, Workload};
use tidegate_core::{ConsumerId, Fleet, Rule, RuleSet, Settings, Time};
use tidegate_web::{Change, Shared};
use tokio_util::sync::CancellationToken;

/// What an open fleet page asks for each second.
const PAGE: [&str; 4] = [
    "/api/v1/status",
    "/api/v1/consumers?limit=50&trend=true",
    "/api/v1/timeline?seconds=300",
    "/api/v1/history?limit=6",
];
/// Enough seconds of constant change to fill every timeline.
const SECONDS: u32 = 600;
const REQUESTS: u32 = 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // Both stay alive, so that the second does not reuse the first one's memory.
    let _small = measure(1_000, "5% of a core and 50 MiB").await?;
    measure(10_000, "25% of a core and 300 MiB").await.map(drop)
}

async fn measure(consumers: usize, target: &str) -> Result<std::sync::Arc<Shared>, Box<dyn Error>> {
    let shared = Shared::new(fleet(consumers));
    let resident_before = resident_mebibytes()?;
    let (mut deciding, mut sampling) = (Duration::ZERO, Duration::ZERO);
    for second in 1..=SECONDS {
        let (mut state, now) = (shared.lock(), Time::default() + Duration::from_secs(second.into()));
        let reading = Reading::Queue(Depth::new((second % 9).into(), 0.0));
        let readings = (0..consumers).map(|index| (Probe::queue(name(index)), reading.clone())).collect();
        state.fleet.record_sweep(Sweep { source: "default".into(), fresh_for: Duration::from_secs(9), readings }, now);
        let began = cpu_time()?;
        state.fleet.decide(now);
        let decided = cpu_time()?;
        state.passed(now);
        (deciding, sampling) = (deciding + (decided - began), sampling + (cpu_time()? - decided));
    }
    (0..10_000).for_each(|index| shared.lock().record_change(change(index % consumers)));
    let grown = resident_mebibytes()? - resident_before;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(tidegate_web::serve(listener, shared.clone(), CancellationToken::new()));
    let (page, page_bytes) = ask(address, &PAGE).await?;
    let (scrape, scrape_bytes) = ask(address, &["/metrics"]).await?;

    println!("{consumers} consumers (the whole process may take {target} at rest)");
    println!("  baseline: one pass of decisions     {:>9.2?}", deciding / SECONDS);
    println!("  sampling for plots, each second     {:>9.2?}", sampling / SECONDS);
    println!("  an open fleet page, each second     {page:>9.2?}  {} KiB", page_bytes >> 10);
    println!("  one scrape of /metrics              {scrape:>9.2?}  {} KiB", scrape_bytes >> 10);
    println!("  timelines and history, when full    {grown:>5.1} MiB");
    Ok(shared)
}

fn name(index: usize) -> String {
    format!("consumer-{index:05}")
}

fn fleet(consumers: usize) -> Fleet {
    let mut fleet = Fleet::new(Settings::new("jobs", Catalog([("default".into(), Abilities::default())].into())));
    let rule = |name: String| Rule { queues: vec![QueueRule::named(&*name, 10.0)], ..Rule::new(name, 1, 5) };
    fleet.set_rules(RuleSet { consumers: (0..consumers).map(name).map(rule).collect(), budgets: Vec::new() });
    for workload in fleet.workloads().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
        let pod = Pod { stage: Stage::Ready, container: Some("container".into()), ..Pod::default() };
        fleet.record_workload(
            &workload,
            Ok((Workload { replicas: 1, ..Workload::default() }, vec![pod])),
            Time::default(),
        );
    }
    fleet
}

fn change(index: usize) -> Change {
    let consumer = ConsumerId { namespace: "jobs".into(), name: name(index).into() };
    let text = format!("wants 12 for 120 messages in {}; held to 5 by max", consumer.name);
    Change { time: Time::default(), consumer, from: 1, to: 5, codes: vec!["demand".into(), "max".into()], text }
}

/// The mean cost and size of asking for all of `paths`.
async fn ask(address: SocketAddr, paths: &'static [&str]) -> Result<(Duration, usize), Box<dyn Error>> {
    let client = move || {
        let mut answers = Vec::new();
        for path in paths {
            let (mut stream, start) = (TcpStream::connect(address)?, answers.len());
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            stream.read_to_end(&mut answers)?;
            assert!(answers[start..].starts_with(b"HTTP/1.0 200"), "{path} failed");
        }
        std::io::Result::Ok(answers.len())
    };
    let (began, mut bytes) = (cpu_time()?, 0);
    for _ in 0..REQUESTS {
        bytes = tokio::task::spawn_blocking(client).await??;
    }
    Ok(((cpu_time()? - began) / REQUESTS, bytes))
}

fn cpu_time() -> Result<Duration, Box<dyn Error>> {
    // The kernel brings its count up to date when the thread yields.
    std::thread::yield_now();
    let counts = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(Duration::from_nanos(counts.split(' ').next().unwrap_or_default().parse()?))
}

fn resident_mebibytes() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kibibytes.ok_or("no VmRSS")?.parse::<f64>()? / 1024.0)
}
