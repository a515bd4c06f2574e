//! A web server that answers as a test tells it to: a gateway that checks credentials, or a server that misbehaves in a
//! way that the real one does too rarely to wait for.

use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use tokio::io::AsyncWriteExt;

pub async fn serve<F>(answer: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> SocketAddr
where
    F: Future<Output = (StatusCode, String)> + Send + 'static,
{
    let listener = tokio::net::TcpListener::bind((tidegate_lab::host(), 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    address
}

pub async fn always(body: impl ToString) -> SocketAddr {
    let body = body.to_string();
    serve(move |_| std::future::ready((StatusCode::OK, body.clone()))).await
}

pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub async fn body(request: Request) -> String {
    String::from_utf8(axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

/// Passes a query's form on to a Prometheus.
pub async fn forward(form: String, to: SocketAddr) -> (StatusCode, String) {
    let request = tidegate_lab::http().post(format!("http://{to}/api/v1/query"));
    match request.header("content-type", "application/x-www-form-urlencoded").body(form).send().await {
        Ok(response) => (response.status(), response.text().await.unwrap_or_default()),
        Err(_) => (StatusCode::BAD_GATEWAY, String::new()),
    }
}

/// Not a web server: sends these bytes to whoever connects, and then keeps the connection open.
pub async fn greeting(bytes: &'static [u8]) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind((tidegate_lab::host(), 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            socket.write_all(bytes).await.unwrap();
            open.push(socket);
        }
    });
    address
}
