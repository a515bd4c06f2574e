//! Reaching RabbitMQ: logins, secrets, TLS, failover and faults.

use reqwest::Method;
use serde_json::json;
use tidegate_core::reading::{Depth, Probe, Reading};
use tidegate_lab::{Options, PASSWORD, Pki, Proxy, RabbitMq, Server, Tls, USER, Vhost, unique_name};
use tidegate_sources::{Config, rabbitmq};

use crate::gateway;
use crate::suite::{self, Subject};
use crate::watch::{Watch, config_in, read, unknown};

async fn with_jobs(rabbit: &RabbitMq) -> (Vhost, Probe) {
    let vhost = rabbit.vhost().await;
    vhost.declare("jobs").await;
    vhost.publish("jobs", 3).await;
    (vhost, Probe::queue("jobs"))
}

/// What only a source with both of its connections can read.
fn three() -> Reading {
    Reading::Queue(Depth::new(3.0, 0.0))
}

struct Broker(RabbitMq, Vhost);

impl Subject for Broker {
    fn config(&self, password: &str) -> Config {
        Config::from_url(&self.1.url().replace(PASSWORD, password)).unwrap()
    }

    fn server(&self) -> &Server {
        self.0.server()
    }

    async fn create(&self, queue: &str, messages: usize) {
        self.1.declare(queue).await;
        self.1.publish(queue, messages).await;
    }
}

#[tokio::test]
async fn passes_the_shared_suite() {
    let rabbit = RabbitMq::start().await;
    let vhost = rabbit.vhost().await;
    suite::conforms(&Broker(rabbit, vhost)).await;
}

#[tokio::test]
async fn each_way_to_get_the_url_wrong_is_told_apart() {
    let rabbit = RabbitMq::shared().await;
    let (vhost, probe) = with_jobs(rabbit).await;
    let amqp = rabbit.server().address().to_string();
    for (url, words) in [
        (vhost.url().replace(PASSWORD, "wrong"), "check the user and the password"),
        (vhost.url().replace(vhost.name(), "elsewhere"), "refused the vhost"),
        (vhost.url().replace(&amqp, &tidegate_lab::free_address().to_string()), "cannot connect to"),
    ] {
        Watch::url(&url, std::slice::from_ref(&probe)).until_unknown(&probe, words).await;
    }
}

#[tokio::test]
async fn a_password_with_any_characters_can_be_given_apart_and_rotated() {
    let rabbit = RabbitMq::shared().await;
    let ((vhost, probe), user) = (with_jobs(rabbit).await, unique_name("scaler"));
    rabbit.add_user(&user, "a#b/c?d@e%20 f", "management", &vhost).await;
    let directory = tempfile::tempdir().unwrap();
    let save = |password| std::fs::write(directory.path().join("password"), password).unwrap();
    save("a#b/c?d@e%20 f\n");
    let proxy = Proxy::to(rabbit.server().address());
    let url = proxy.reroute(&vhost.url()).replace(&format!("{USER}:{PASSWORD}"), &user);
    let config = config_in(directory.path(), json!({"url": url, "password_file": "password"}));
    let watch = Watch::config(&config, std::slice::from_ref(&probe));
    watch.until(&probe, three()).await;

    // The open AMQP connection survives the change, and the management API notices it at once.
    rabbit.manage(Method::PUT, &format!("users/{user}"), json!({"password": "second", "tags": "management"})).await;
    watch.until(&probe, Reading::Queue(Depth::ready_only(3.0))).await;
    save("second");
    watch.until(&probe, three()).await;

    proxy.cut();
    watch.until_unknown(&probe, "lost").await;
    proxy.mend();
    watch.until(&probe, three()).await;
}

#[tokio::test]
async fn failover_passes_over_a_refusing_and_a_silent_broker_and_comes_back() {
    let rabbit = RabbitMq::shared().await;
    let (vhost, probe) = with_jobs(rabbit).await;
    let [refusing, silent, working] = [(); 3].map(|()| Proxy::to(rabbit.server().address()));
    refusing.cut();
    silent.stall();
    let urls =
        [refusing.reroute(&vhost.broker_url()), silent.reroute(&vhost.broker_url()), working.reroute(&vhost.url())];
    let config = Config::from_url(&urls.join(";")).unwrap();
    let watch = Watch::config(&config, std::slice::from_ref(&probe));
    watch.until(&probe, three()).await;
    assert!(!watch.health().url.contains(PASSWORD));
    assert!(rabbitmq::connect(config.source("default").unwrap(), "test").await.unwrap().status().connected());

    working.cut();
    refusing.mend();
    vhost.publish("jobs", 1).await;
    watch.until(&probe, Reading::Queue(Depth::new(4.0, 0.0))).await;
}

#[tokio::test]
async fn tls_is_verified_and_takes_a_private_authority_and_a_client_certificate() {
    let rabbit = RabbitMq::start_with(Options::tls(Tls::Mutual)).await;
    let (vhost, probe) = with_jobs(&rabbit).await;
    let (url, ca, client) = (vhost.tls_url(), Pki::shared().ca_file(), Pki::shared().client(USER));
    let directory = tempfile::tempdir().unwrap();
    let with = |keys| config_in(directory.path(), keys);

    let whole = with(json!({"url": url, "ca_file": ca, "cert_file": client.cert_file, "key_file": client.key_file}));
    Watch::config(&whole, std::slice::from_ref(&probe)).until(&probe, three()).await;
    let settings = whole.source("default").unwrap();
    rabbitmq::connect(settings, "test").await.unwrap().create_channel().await.unwrap();
    assert_eq!(rabbitmq::queue_names(settings).await.unwrap().join(" "), "jobs");

    let stranger = Pki::generate();
    for (keys, words) in [
        (json!({"url": url, "cert_file": client.cert_file, "key_file": client.key_file}), "invalid peer certificate"),
        (json!({"url": url, "ca_file": stranger.ca_file()}), "invalid peer certificate"),
        (json!({"url": url, "ca_file": ca}), "was lost"),
        (json!({"url": url, "ca_file": client.key_file}), "`ca_file` holds no valid certificate"),
        (json!({"url": url, "ca_file": "absent.pem"}), "cannot read `ca_file`"),
        (json!({"url": url.replace("amqps:", "amqp:")}), "does not speak AMQP"),
        (json!({"url": vhost.url(), "ca_file": ca}), "amqps://"),
    ] {
        let detail = unknown(read(&with(keys), &probe).await).detail;
        assert!(detail.contains(words), "{words}: {detail}");
    }
}

#[tokio::test]
async fn a_huge_frame_is_refused_by_its_length_alone() {
    let broker = gateway::greeting(b"\x01\0\0\x7f\xff\xff\xff").await;
    let config = Config::from_url(&format!("amqp://{broker}?management=off")).unwrap();
    let detail = unknown(read(&config, &Probe::queue("jobs")).await).detail;
    assert!(detail.contains("does not speak AMQP"), "{detail}");
}
