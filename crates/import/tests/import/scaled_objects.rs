use crate::{imports, mentions};

fn scaled_object(triggers: &str) -> String {
    format!(
        "kind: ScaledObject\nmetadata: {{name: s}}\nspec: {{scaleTargetRef: {{name: web}}, triggers: [{triggers}]}}\n"
    )
}

fn rule(keys: &str) -> String {
    format!("{{name: web, min: 0, max: 100, scale_down: {{window: 300s}}, {keys}}}")
}

#[test]
fn rabbitmq_with_a_fallback_and_a_cron_trigger() {
    let report = imports(
        include_str!("manifests/keda-rabbitmq.yaml"),
        "{name: invoice-worker, namespace: billing, min: 0, max: 25, combine: max, scale_down: {window: 300s},
          queues: [{name: invoices, threshold: 10}, {name: invoices.retry, threshold: 40}],
          on_unknown: {replicas: 4, after: 60s},
          schedules: [{days: mon-fri, from: '07:30', to: '19:00', zone: Europe/Lisbon, min: 6}]}",
    );
    mentions(
        &report,
        &["unacknowledged messages now count", "dropped spec.cooldownPeriod", "dropped spec.pollingInterval"],
    );
    mentions(&report, &["its URL is in Secret broker-login of namespace billing, key url"]);
    assert_eq!(report.matches("dropped").count(), 2);
}

#[test]
fn kafka_with_tls_and_scram() {
    let report = imports(
        include_str!("manifests/keda-kafka.yaml"),
        "{name: click-enricher, namespace: analytics, min: 0, max: 24, activate_above: 20, scale_down: {window: 300s},
          queues: [{name: clicks.raw, group: enricher, threshold: 500, offset_reset: earliest}]}",
    );
    mentions(
        &report,
        &["excludePersistentLag", "restoreToOriginalReplicaCount", "cooldownPeriod", "TLS and SCRAM-SHA-512"],
    );
    mentions(&report, &["kafkas://USER@kafka-0.streams.svc:9093,kafka-1.streams.svc:9093?sasl=scram-sha-512"]);
}

#[test]
fn an_unsupported_trigger_leaves_a_rule_that_only_observes() {
    let report = imports(
        include_str!("manifests/kubectl-list.yaml"),
        "{name: thumbnailer, namespace: photos, min: 1, max: 15, mode: observe, scale_down: {window: 300s},
          queues: [{name: thumbnails, threshold: 8}]}",
    );
    mentions(
        &report,
        &["gcp-pubsub", "amqp://USER@rabbitmq.photos.svc:5672/?management=http://rabbitmq.photos.svc:15672"],
    );
    assert!(!report.contains("kubectl delete"));
}

#[test]
fn prometheus_takes_nothing_for_zero_unless_told_not_to() {
    let manifest = scaled_object(
        "{type: prometheus, metadata: {serverAddress: 'https://u:made-up-password@prom/x?token=made-up-password', query: a,
             threshold: '2', customHeaders: 'Authorization=made-up-password'}},
         {type: prometheus, metricType: Value, metadata: {serverAddress: 'https://prom/x', query: b, threshold: '3', ignoreNullValues: 'false'}},
         {type: redis, metadata: {address: 'cache:6379', listName: jobs, password: made-up-password}}",
    );
    let keys = "queues: [{name: jobs, threshold: 5, count: ready}],
        metrics: [{name: prometheus, source: prom, query: a, threshold: 2, empty: zero},
                  {name: prometheus-2, source: prom, query: b, threshold: 3, kind: level}]";
    mentions(
        &imports(&manifest, &rule(keys)),
        &["prometheus+https://prom/x", "redis://cache:6379/0?layout=list", "metadata.password"],
    );
}

#[test]
fn streams_sql_and_resources_have_their_counterparts() {
    let manifest = scaled_object(
        "{type: redis-streams, metadata: {addressFromEnv: REDIS, stream: s, consumerGroup: g, lagCount: '7'}},
         {type: postgresql, metadata: {connection: 'postgres://u:made-up-password@db/x', query: 'SELECT count(*) FROM jobs', targetQueryValue: '4'}},
         {type: cpu, metricType: Utilization, metadata: {value: '50'}}",
    );
    let keys = "combine: max, metrics: [{name: cpu, cpu_percent: 50}],
        queues: [{name: s, source: redis, group: g, threshold: 7}, {name: web-2, source: postgres, threshold: 4}]";
    mentions(&imports(&manifest, &rule(keys)), &["web-2: \"SELECT count(*) FROM jobs\"", "variable REDIS"]);
}

#[test]
fn no_form_of_address_shows_its_password() {
    for host in [
        "amqp://u:made-up-password@mq",
        "amqp://u:12/made-up-password@mq",
        "amqp://u:made-up-password#@mq",
        "u:made-up-password@mq",
    ] {
        let triggers = format!(
            "{{type: rabbitmq, metadata: {{host: '{host}', hostFromEnv: '{host}', queueName: q}}}},
             {{type: redis, metadata: {{address: '{host}', listName: l}}}}, {{type: redis, metadata: {{listName: m, listLength: '{host}'}}}}"
        );
        let queues = "queues: [{name: q, source: rabbitmq, threshold: 20}, {name: l, source: redis, threshold: 5, count: ready}]";
        imports(&scaled_object(&triggers), &rule(&format!("{queues}, combine: max, mode: observe")));
    }
}

#[test]
fn a_simple_regular_expression_becomes_a_glob() {
    let trigger = |name| {
        scaled_object(&format!("{{type: rabbitmq, metadata: {{queueName: '{name}', useRegex: 'true', value: '1'}}}}"))
    };
    for (expression, glob) in [(r"^mail\..*$", "mail.*"), ("mail-.+", "*mail-?*")] {
        imports(&trigger(expression), &rule(&format!("queues: [{{pattern: '{glob}', threshold: 1}}]")));
    }
    mentions(&imports(&trigger("^(a|b)$"), ""), &["was skipped", "no equal as a glob"]);
}

#[test]
fn a_cron_trigger_lasts_until_its_next_end() {
    let cases = [
        ("0 22 * * *", "0 6 * * *", "schedules: [{from: '22:00', to: '06:00', min: 3}]"),
        ("0 22 * * MON-FRI", "0 6 * * 2-6", "schedules: [{days: mon-fri, from: '22:00', to: '06:00', min: 3}]"),
        (
            "0 18 * * 5",
            "0 6 * * 1",
            "schedules: [{days: sun, from: '18:00', to: '06:00', min: 3}, {days: fri-sat, from: '18:00', to: '18:00', min: 3}]",
        ),
        ("0 8 1 * *", "0 9 1 * *", "mode: observe"),
    ];
    for (start, end, expected) in cases {
        let cron = format!(
            "{{type: cron, metadata: {{timezone: UTC, start: '{start}', end: '{end}', desiredReplicas: '3'}}}}"
        );
        let manifest =
            scaled_object(&format!("{{type: memory, metricType: AverageValue, metadata: {{value: 1Gi}}}}, {cron}"));
        imports(&manifest, &rule(&format!("metrics: [{{name: memory, memory: 1Gi}}], {expected}")));
    }
}
