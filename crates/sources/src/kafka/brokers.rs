//! At most one connection to each broker, opened when it is first needed.
//!
//! A broker that fails is left alone for a while and its failure repeated, so that it delays the others' partitions
//! once and not at every step of every sweep.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use kafka_protocol::messages::ApiKey;
use tokio::time::Instant;

use super::connection::{Address, Connection, Question};
use super::error::{ConnectionError, Error};
use super::login::Login;

const BACKOFF_AFTER_TIMEOUT: Duration = Duration::from_secs(4);
const BACKOFF_AFTER_REFUSAL: Duration = Duration::from_millis(500);
/// How far into a sweep a throttle is waited out. The rest of its deadline is for the replies.
const THROTTLE_PATIENCE: Duration = Duration::from_millis(4500);

pub(super) struct Brokers {
    login: Arc<Login>,
    /// The URL's. They are kept for when every member is replaced.
    seeds: BTreeSet<Address>,
    known: BTreeMap<Address, Broker>,
    give_up: Instant,
}

pub(super) struct Broker {
    address: Address,
    login: Arc<Login>,
    state: State,
    /// A throttle that ends later than this fails the request.
    give_up: Instant,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open(Connection),
    BackingOff {
        until: Instant,
        cause: ConnectionError,
    },
}

impl Brokers {
    pub fn new(login: Login, seeds: BTreeSet<Address>) -> Self {
        let give_up = Instant::now() + THROTTLE_PATIENCE;
        let mut brokers = Self { login: Arc::new(login), seeds, known: BTreeMap::new(), give_up };
        brokers.set_members(BTreeSet::new());
        brokers
    }

    pub fn begin_sweep(&mut self) {
        self.give_up = Instant::now() + THROTTLE_PATIENCE;
        self.known.values_mut().for_each(|broker| broker.give_up = self.give_up);
    }

    pub fn set_members(&mut self, mut members: BTreeSet<Address>) {
        members.extend(self.seeds.iter().cloned());
        self.known.retain(|address, _| members.contains(address));
        members.iter().for_each(|address| self.add(address));
    }

    fn add(&mut self, address: &Address) {
        let new = || Broker {
            address: address.clone(),
            login: self.login.clone(),
            state: State::Closed,
            give_up: self.give_up,
        };
        self.known.entry(address.clone()).or_insert_with(new);
    }

    /// Pairs each job with its broker, so that all can run at once.
    pub fn each<T>(&mut self, mut jobs: HashMap<Address, T>) -> Vec<(&mut Broker, T)> {
        jobs.keys().for_each(|address| self.add(address));
        self.known.iter_mut().filter_map(|(address, broker)| Some((broker, jobs.remove(address)?))).collect()
    }

    pub async fn ask_each<Q: Question>(
        &mut self,
        requests: HashMap<Address, Vec<Q>>,
    ) -> HashMap<Address, Result<Vec<Q::Response>, Error>> {
        let mut calls = Vec::new();
        for (broker, requests) in self.each(requests) {
            calls.push(async move { (broker.address.clone(), broker.ask(|_| requests.clone()).await) });
        }
        join_all(calls).await.into_iter().collect()
    }

    /// Asks over a connection that is open. Failing that it asks all, and takes the first answer.
    pub async fn ask_any<Q: Question>(&mut self, requests: impl Fn(i16) -> Vec<Q>) -> Result<Vec<Q::Response>, Error> {
        if let Some(broker) = self.known.values_mut().find(|broker| matches!(broker.state, State::Open(_)))
            && let Ok(replies) = broker.ask(&requests).await
        {
            return Ok(replies);
        }
        let mut race = FuturesUnordered::new();
        for broker in self.known.values_mut() {
            race.push(broker.ask(&requests));
        }
        let mut causes = Vec::new();
        while let Some(outcome) = race.next().await {
            match outcome {
                Ok(replies) => return Ok(replies),
                Err(error) => causes.push(error.to_string()),
            }
        }
        causes.sort();
        causes.truncate(3);
        Err(Error::NoBroker(causes.join("; ").into()))
    }
}

impl Broker {
    /// `requests` is given the version that they will be sent in.
    pub async fn ask<Q: Question>(&mut self, requests: impl Fn(i16) -> Vec<Q>) -> Result<Vec<Q::Response>, Error> {
        match &self.state {
            State::BackingOff { until, cause } if *until > Instant::now() => return Err(self.error(cause.clone())),
            State::Open(connection) => connection.check_throttle(self.give_up).map_err(|cause| self.error(cause))?,
            State::BackingOff { .. } | State::Closed => {}
        }
        // The connection is taken out, so that a cancelled call drops it.
        let outcome = match std::mem::take(&mut self.state) {
            State::Open(connection) => match self.ask_over(connection, &requests).await {
                // Brokers close connections that idle, or whose SASL session has run out.
                Err(ConnectionError::Lost(_)) => self.ask_afresh(&requests).await,
                outcome => outcome,
            },
            State::Closed | State::BackingOff { .. } => self.ask_afresh(&requests).await,
        };
        outcome.map_err(|cause| {
            let rest = match cause {
                ConnectionError::Timeout | ConnectionError::SlowLogin | ConnectionError::NoToken(_) => {
                    BACKOFF_AFTER_TIMEOUT
                }
                ConnectionError::Throttled(left) => left,
                _ => BACKOFF_AFTER_REFUSAL,
            };
            self.state = State::BackingOff { until: Instant::now() + rest, cause: cause.clone() };
            self.error(cause)
        })
    }

    async fn ask_afresh<Q: Question>(
        &mut self,
        requests: &impl Fn(i16) -> Vec<Q>,
    ) -> Result<Vec<Q::Response>, ConnectionError> {
        let connection = self.login.connect(&self.address).await?;
        self.ask_over(connection, requests).await
    }

    async fn ask_over<Q: Question>(
        &mut self,
        mut connection: Connection,
        requests: &impl Fn(i16) -> Vec<Q>,
    ) -> Result<Vec<Q::Response>, ConnectionError> {
        let requests = requests(connection.version::<Q>()?);
        let replies = connection.ask(&requests, self.give_up).await?;
        // A quota on bytes silences the connection that fetched, but does not apply to the questions about offsets.
        let is_spent = Q::KEY == ApiKey::Fetch && connection.check_throttle(Instant::now()).is_err();
        self.state = if is_spent { State::Closed } else { State::Open(connection) };
        Ok(replies)
    }

    fn error(&self, cause: ConnectionError) -> Error {
        Error::Broker { address: self.address.clone(), cause }
    }
}
