//! A TCP proxy that stands for a bad network between a client and a healthy server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{free_address, listen};
use crate::runtime::Background;

/// Forwards connections to one server until it is told to cut or stall them, and counts them.
pub struct Proxy {
    address: SocketAddr,
    upstream: SocketAddr,
    link: watch::Sender<Link>,
    counts: Arc<Counts>,
    _listener: Background,
}

#[derive(Clone, Copy, Default)]
struct Link {
    mode: Mode,
    /// Lets a connection notice a cut that was mended before it looked.
    cuts: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Stalled,
    Cut,
}

#[derive(Default)]
struct Counts {
    accepted: AtomicUsize,
    open: AtomicUsize,
}

impl Proxy {
    pub fn to(upstream: SocketAddr) -> Self {
        let address = free_address();
        let listener = listen(address);
        let (link, watcher) = watch::channel(Link::default());
        let counts = Arc::new(Counts::default());
        let counted = Arc::clone(&counts);
        let listener = Background::spawn(async move {
            let listener = listener();
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (counts, link) = (Arc::clone(&counted), watcher.clone());
                connections.spawn(async move {
                    counts.accepted.fetch_add(1, Relaxed);
                    counts.open.fetch_add(1, Relaxed);
                    // Either end's error is passed on by closing the other.
                    let _ = forward(client, upstream, link).await;
                    counts.open.fetch_sub(1, Relaxed);
                });
            }
        });
        Self { address, upstream, link, counts, _listener: listener }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A URL or a kubeconfig, with the server's address replaced by the proxy's.
    pub fn reroute(&self, text: &str) -> String {
        text.replace(&self.upstream.to_string(), &self.address.to_string())
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.link.send_modify(|link| *link = Link { mode: Mode::Cut, cuts: link.cuts + 1 });
    }

    /// Keeps connections open, and accepts new ones, but holds back their bytes.
    pub fn stall(&self) {
        self.link.send_modify(|link| link.mode = Mode::Stalled);
    }

    /// Forwards again, also what was held back.
    pub fn mend(&self) {
        self.link.send_modify(|link| link.mode = Mode::Open);
    }

    pub fn open_connections(&self) -> usize {
        self.counts.open.load(Relaxed)
    }

    pub fn accepted_connections(&self) -> usize {
        self.counts.accepted.load(Relaxed)
    }
}

async fn forward(mut client: TcpStream, upstream: SocketAddr, mut link: watch::Receiver<Link>) -> io::Result<()> {
    let at_start = *link.borrow();
    if at_start.mode == Mode::Cut {
        return Ok(());
    }
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let requests = relay(from_client, to_server, link.clone());
    let replies = relay(from_server, to_client, link.clone());
    tokio::select! {
        biased;
        _ = link.wait_for(|link| link.cuts != at_start.cuts) => Ok(()),
        outcome = futures::future::try_join(requests, replies) => outcome.map(drop),
    }
}

async fn relay(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut link: watch::Receiver<Link>) -> io::Result<()> {
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        link.wait_for(|link| link.mode == Mode::Open).await.map_err(io::Error::other)?;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}
