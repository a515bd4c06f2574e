//! The external metrics server by itself. The binary's tests put a real API server and HPA in front of it.

use std::fs;
use std::net::SocketAddr;

use serde_json::Value;
use tidegate_lab::Pki;
use tidegate_web::external_metrics::{self, FrontProxy, Identity, Tls};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::scene::Scene;

struct Server {
    address: SocketAddr,
    tls: watch::Sender<Option<Tls>>,
}

fn read(files: &tidegate_lab::Identity) -> Identity {
    Identity { certificate: fs::read(&files.cert_file).unwrap(), key: fs::read(&files.key_file).unwrap() }
}

fn front_proxy(authority: &Pki) -> FrontProxy {
    FrontProxy { authority: authority.ca_pem().into(), allowed_names: vec!["front-proxy".into()] }
}

fn trusting(authority: &Pki) -> Option<Tls> {
    Some(Tls::new(&read(&Pki::shared().server()), &front_proxy(authority)).unwrap())
}

impl Server {
    async fn start(scene: &Scene) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (tls, latest)) = (listener.local_addr().unwrap(), watch::channel(trusting(Pki::shared())));
        tokio::spawn(external_metrics::serve(listener, scene.shared.clone(), latest, CancellationToken::new()));
        Self { address, tls }
    }

    async fn get_as(&self, caller: Option<tidegate_lab::Identity>, path: &str) -> reqwest::Result<Value> {
        // The lab's client installs the TLS provider that reqwest looks for.
        drop(tidegate_lab::http());
        let root = reqwest::Certificate::from_pem(Pki::shared().ca_pem().as_bytes())?;
        let mut client = reqwest::Client::builder().no_proxy().tls_certs_only([root]);
        if let Some(Identity { certificate, key }) = caller.as_ref().map(read) {
            client = client.identity(reqwest::Identity::from_pem(&[certificate, key].concat())?);
        }
        let url = format!("https://{}/apis/external.metrics.k8s.io/v1beta1{path}", self.address);
        client.build()?.get(url).send().await?.json().await
    }

    /// The value, or else the status code of the refusal.
    async fn value(&self, metric: &str, selector: &str) -> Result<String, u64> {
        let path = format!("/namespaces/jobs/{metric}?labelSelector={selector}");
        let answer = self.get_as(Some(Pki::shared().client("front-proxy")), &path).await.unwrap();
        answer["items"][0]["value"].as_str().map(str::to_owned).ok_or_else(|| answer["code"].as_u64().unwrap())
    }
}

#[tokio::test]
async fn leader_and_follower_serve_the_same_values_and_never_zero_for_unknown() {
    let leader = Scene::usual().await;
    let follower = Scene::following(Some(leader.address)).await;
    for scene in [&leader, &follower] {
        let server = Server::start(scene).await;
        leader.shared.lock().ready = true;
        assert_eq!(server.value("tidegate-work", "consumer%3Dmailer").await, Ok("42".into()));
        assert_eq!(server.value("tidegate-desired-pods", "consumer%3Dmailer").await, Ok("20".into()));
        assert_eq!(server.value("tidegate-work", "consumer%3Dwebhooks").await, Err(503));
        assert_eq!(server.value("tidegate-desired-pods", "consumer%3Dwebhooks").await, Err(503));
        assert_eq!(server.value("tidegate-work", "consumer%3Dnobody").await, Err(404));
        assert_eq!(server.value("queue_depth", "consumer%3Dmailer").await, Err(404));
        assert_eq!(server.value("tidegate-work", "").await, Err(400));
        leader.shared.lock().ready = false;
        assert_eq!(server.value("tidegate-work", "consumer%3Dmailer").await, Err(503));
    }
}

#[tokio::test]
async fn only_the_front_proxys_certificate_is_let_in() {
    let server = Server::start(&Scene::usual().await).await;
    let (trusted, other) = (Pki::shared(), Pki::generate());
    let lets_in = async |caller| server.get_as(caller, "").await.is_ok();
    assert!(lets_in(Some(trusted.client("front-proxy"))).await);
    assert!(!lets_in(None).await);
    assert!(!lets_in(Some(trusted.client("front-proxy-2"))).await);
    assert!(!lets_in(Some(other.client("front-proxy"))).await);

    server.tls.send_replace(trusting(&other));
    assert!(lets_in(Some(other.client("front-proxy"))).await);
    assert!(!lets_in(Some(trusted.client("front-proxy"))).await);

    server.tls.send_replace(None);
    assert!(!lets_in(Some(other.client("front-proxy"))).await);
}

#[test]
fn unusable_certificates_are_named() {
    let (identity, proxy) = (Identity::self_signed().unwrap(), front_proxy(Pki::shared()));
    let refusal = |identity: &Identity, proxy: &FrontProxy| Tls::new(identity, proxy).err().unwrap().to_string();
    let with_key = |key| Identity { key, ..identity.clone() };
    assert!(refusal(&with_key(Identity::self_signed().unwrap().key), &proxy).contains("cannot be used together"));
    assert!(refusal(&with_key(identity.certificate.clone()), &proxy).contains("serving key"));
    assert!(
        refusal(&identity, &FrontProxy { authority: "nonsense".into(), ..proxy.clone() }).contains("front-proxy CA")
    );
    assert!(refusal(&identity, &FrontProxy { allowed_names: Vec::new(), ..proxy }).contains("no name is allowed"));
}
