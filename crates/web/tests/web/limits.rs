//! Clients that are slow, silent or too many.

use tidegate_lab::{PATIENCE, eventually_eq};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Duration, sleep, timeout};

use crate::scene::Scene;

async fn send(scene: &Scene, text: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4_096).unwrap();
    let mut stream = socket.connect(scene.address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn status_line(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    timeout(PATIENCE, stream.read_exact(&mut start)).await.unwrap().unwrap();
    String::from_utf8_lossy(&start).into_owned()
}

#[tokio::test]
async fn a_head_that_trickles_in_is_cut_off() {
    let scene = Scene::empty().await;
    let mut stream = send(&scene, "GET /healthz HTTP/1.1\r\nSlow: ").await;
    let trickle = async {
        while stream.write_all(b"a").await.is_ok() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    // Shorter than a connection's whole life, so that it is the head's own deadline that ends it.
    timeout(Duration::from_secs(29), trickle).await.unwrap();
}

#[tokio::test]
async fn a_client_that_keeps_asking_is_told_before_its_connection_ends() {
    let scene = Scene::empty().await;
    let (mut stream, mut answer) = (send(&scene, "").await, String::new());
    while !answer.contains("connection: close") {
        sleep(Duration::from_millis(200)).await;
        stream.write_all(b"HEAD /healthz HTTP/1.1\r\n\r\n").await.unwrap();
        answer.clear();
        while !answer.ends_with("\r\n\r\n") {
            answer.push(stream.read_u8().await.unwrap().into());
        }
    }
}

#[tokio::test]
async fn an_oversized_head_is_refused() {
    let scene = Scene::empty().await;
    let with_cookie = |bytes| format!("GET /healthz HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(bytes));
    assert_eq!(status_line(&mut send(&scene, &with_cookie(30_000)).await).await, "HTTP/1.1 200");
    assert_eq!(status_line(&mut send(&scene, &with_cookie(33_000)).await).await, "HTTP/1.1 431");
}

#[tokio::test]
async fn a_crowd_of_idle_clients_is_capped_and_does_not_keep_the_probe_out() {
    let scene = Scene::empty().await;
    let mut crowd = Vec::new();
    for _ in 0..200 {
        crowd.push(send(&scene, "").await);
    }
    assert_eq!(scene.get("/healthz").await.0, 200);
    let is_open = |stream: &std::net::TcpStream| stream.peek(&mut [0]).is_err();
    let open = crowd.into_iter().map(|stream| stream.into_std().unwrap()).filter(is_open).count();
    assert!(open <= 128, "{open} are open");
}

#[tokio::test]
async fn only_four_large_answers_wait_for_clients_that_do_not_read() {
    let scene = Scene::empty().await;
    // More than the kernel will buffer.
    scene.shared.lock().problems = vec!["a".repeat(6 << 20)];
    let ask = async || {
        let mut stream = send(&scene, "GET /api/v1/status HTTP/1.1\r\n\r\n").await;
        (status_line(&mut stream).await, stream)
    };
    let mut waiting = Vec::new();
    for expected in [200, 200, 200, 200, 503] {
        let (status, stream) = ask().await;
        assert_eq!(status, format!("HTTP/1.1 {expected}"));
        waiting.push(stream);
    }
    assert_eq!(scene.get("/api/v1/consumers").await.0, 200);
    drop(waiting);
    eventually_eq("a large answer", "HTTP/1.1 200".to_owned(), async || ask().await.0).await;
}
