//! `tidegate record`, listening to real workers.

use tidegate_lab::{Process, Task, Tool, eventually};

use crate::scale_in::{Broker, Scene};

/// Sends one task as an application would, announcing it.
const SEND: &str = "
import sys, celery
app = celery.Celery(broker=sys.argv[1], task_send_sent_event=True)
app.send_task('work', [0.5, 'hush-hush'], queue='mail', countdown=1)";

async fn records_a_trace(broker: Broker, version: Tool) {
    let scene = Scene::on(broker).await;
    scene.deploy(&scene.workers(version).replicas(1).argument("--task-events"), 1).await;
    let recorder = Process::spawn("record", &scene.tidegate.command(&["record"]));
    recorder.wait_for_log("Recording task events").await;
    let before = jiff::Timestamp::now();
    let url = scene.app.broker().url();
    let mut send = version.command("python");
    let sender = Process::spawn("sender", send.args(["-c", SEND, url.split('?').next().unwrap()]));
    assert!(sender.wait().await.success(), "{}", sender.log());
    let rows = || recorder.log().lines().filter(|line| line.ends_with(",mail")).map(String::from).collect::<Vec<_>>();
    eventually("the announced task's row", async || rows().len() == 1).await;
    scene.app.send_all("mail", [Task::seconds(1.5).argument("hush-hush"), Task::held()]).await;
    eventually("the other task's row", async || rows().len() == 2).await;
    assert!(recorder.stop().await.success());

    for (row, (due_after, seconds)) in rows().iter().zip([(1.0, 0.5), (0.0, 1.5)]) {
        let fields: Vec<_> = row.split(',').collect();
        let arrival: jiff::Timestamp = fields[0].parse().unwrap();
        assert!(arrival.duration_since(before).as_secs_f64() >= due_after && arrival < jiff::Timestamp::now(), "{row}");
        assert!(fields[1].parse::<f64>().unwrap() >= seconds, "{row}");
    }
    let log = recorder.log();
    assert!(log.starts_with("arrival,duration,queue\n") && !log.contains("hush-hush"), "{log}");
    assert!(log.contains("set task_send_sent_event = True): 1") && !log.contains("guess"), "{log}");
}

#[tokio::test]
async fn records_a_trace_from_rabbitmq() {
    records_a_trace(Broker::RabbitMq, Tool::Celery).await;
}

#[tokio::test]
async fn records_a_trace_from_redis() {
    records_a_trace(Broker::Redis, Tool::OldCelery).await;
}

#[tokio::test]
async fn an_empty_recording_fails_and_says_how_to_turn_events_on() {
    let output = Scene::on(Broker::Redis).await.tidegate.output(&["record", "--for", "200ms"]).await;
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), "arrival,duration,queue\n"));
    assert!(output.stderr.contains("celery control enable_events"), "{}", output.stderr);
}
