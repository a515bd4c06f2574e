//! One of several Sentinels or Cluster nodes. Once it has failed, nobody waits for it until it answers again.

use std::time::Duration;

use futures::FutureExt;
use redis::{Cmd, Value};
use tidegate_core::Name;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::servers::{Endpoint, Topology};
use super::socket::{Refused, Socket};
use super::{Keys, Options};
use crate::{Failure, Profile, with_causes};

/// Well within the deadlines of a sweep and of a control message, which have to go on with the other servers.
const PATIENCE: Duration = Duration::from_millis(1500);
const PATIENCE_PER_COMMAND: Duration = Duration::from_micros(100);
const REDIAL_GAP: Duration = Duration::from_millis(500);

pub(super) struct Peer {
    profile: Profile,
    endpoint: Endpoint,
    state: State,
}

enum State {
    Unopened,
    Open(Socket),
    Lost { cause: watch::Receiver<Name>, redial: AbortOnDropHandle<Socket> },
}

impl Peer {
    pub fn new(profile: &Profile, endpoint: &Endpoint) -> Self {
        Self { profile: profile.clone(), endpoint: endpoint.clone(), state: State::Unopened }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Takes up a connection that has been redialled. Otherwise says why it cannot be asked now, with its address.
    pub fn poll_trouble(&mut self) -> Option<Name> {
        let State::Lost { cause, redial } = &mut self.state else { return None };
        let Some(redialled) = redial.now_or_never() else { return Some(cause.borrow().clone()) };
        self.state = redialled.map_or(State::Unopened, State::Open);
        None
    }

    pub async fn ask(&mut self, commands: Vec<Cmd>) -> Result<Vec<Value>, Name> {
        if let Some(cause) = self.poll_trouble() {
            return Err(cause);
        }
        let endpoint = self.endpoint.clone();
        let patience = PATIENCE + PATIENCE_PER_COMMAND.mul_f64(commands.len() as f64);
        let outcome = within(patience, &endpoint, self.send(commands)).await;
        if let Err(cause) = &outcome {
            let (news, cause) = watch::channel(cause.clone());
            let redial = AbortOnDropHandle::new(tokio::spawn(redial(self.profile.clone(), endpoint, news)));
            self.state = State::Lost { cause, redial };
        }
        outcome
    }

    async fn send(&mut self, commands: Vec<Cmd>) -> Result<Vec<Value>, Failure> {
        let mut socket = match &self.state {
            State::Open(socket) => socket.clone(),
            State::Unopened | State::Lost { .. } => dial(&self.profile, &self.endpoint).await?,
        };
        self.state = State::Open(socket.clone());
        Ok(socket.pipeline(commands).await?)
    }
}

async fn redial(profile: Profile, endpoint: Endpoint, cause: watch::Sender<Name>) -> Socket {
    loop {
        sleep(REDIAL_GAP).await;
        match within(PATIENCE, &endpoint, dial(&profile, &endpoint)).await {
            Ok(socket) => return socket,
            Err(latest) => _ = cause.send_replace(latest),
        }
    }
}

/// Reads the secrets anew, since the other servers may keep the source open for long after one was rotated.
async fn dial(profile: &Profile, endpoint: &Endpoint) -> Result<Socket, Failure> {
    let access = profile.access().await?;
    let servers = Options::read(&access)?.servers;
    let Topology::Sentinel { mut login, .. } = servers.topology else {
        return Socket::open(&access, endpoint, &servers.login, 0).await;
    };
    if let Some(path) = profile.keys::<Keys>()?.sentinel_password_file {
        login.password = Some(profile.read_secret("sentinel_password_file", &path).await?);
    }
    Socket::open(&access, endpoint, &login, 0).await.map_err(|failure| match failure.downcast::<Refused>() {
        Ok(refused) => {
            let fix = "check `sentinel_password` and `sentinel_username`, and whether it wants TLS";
            format!("it refused the connection ({}); {fix}", refused.0).into()
        }
        Err(other) => other,
    })
}

async fn within<T>(
    patience: Duration,
    endpoint: &Endpoint,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Name> {
    match timeout(patience, call).await {
        Ok(outcome) => outcome.map_err(|failure| format!("{endpoint}: {}", with_causes(&*failure)).into()),
        Err(_) => Err(format!("{endpoint} does not answer").into()),
    }
}
