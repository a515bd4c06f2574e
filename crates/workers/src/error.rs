//! Why a call brought no report. No variant may quote a reply, because replies carry task arguments.

use std::net::SocketAddr;

use tidegate_core::Name;

use crate::broker::LARGEST_MESSAGE;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("the call ran out of time")]
    OutOfTime,
    #[error("this replica is not the leader")]
    NotPermitted,
    #[error("source `{0}` cannot carry Celery's remote control; name a RabbitMQ or Redis source under `workers`")]
    NoBroker(Name),
    #[error(
        "source `{0}` does not have Sidekiq's heartbeats; name a Redis source with `layout=sidekiq` under `workers`"
    )]
    NoSidekiq(Name),
    #[error("{0}")]
    Sidekiq(String),
    #[error("namespace `{namespace}` may not use source `{broker}`")]
    Reserved { namespace: Name, broker: Name },
    #[error("the pod's annotation `tidegate/fence` names {0}, which may be a worker of another pod")]
    ForeignWorker(Name),
    #[error("remote control through source `{broker}` failed: {cause}")]
    Broker { broker: Name, cause: Name },
    #[error(
        "no Celery worker named *@{0} answers; if it is up, list its name under `nodes`, or add json to its `accept_content`"
    )]
    NoWorker(Name),
    #[error("{0} does not answer")]
    NoAnswer(Name),
    #[error(
        "its worker answers in `{0}`, and Tidegate reads only JSON and pickle; set `task_serializer` to one of them"
    )]
    ForeignFormat(Name),
    #[error(
        "{node} cannot answer `{method}`, most likely because it holds a task whose arguments its `task_serializer` cannot encode; set that to the serializer that the task was sent with"
    )]
    Unencodable { node: Name, method: &'static str },
    #[error(
        "{node} does not answer since it was asked for `{method}`, as after a task whose arguments its `task_serializer` cannot encode; if its log shows an EncodeError, restart it and upgrade Celery"
    )]
    StoppedAtList { node: Name, method: &'static str },
    #[error("{node} answered `{method}` with an error or nonsense; see its log")]
    Nonsense { node: Name, method: &'static str },
    #[error("the answer of {0} is larger than {limit} MiB, or too intricate; it holds too many tasks, or too large ones", limit = LARGEST_MESSAGE >> 20)]
    TooLarge(Name),
    #[error("{node} has not yet applied `{method}` to queue `{queue}`")]
    NotApplied { node: Name, method: &'static str, queue: Name },
    #[error("{node} could also be a worker of pod {other}; give each worker a name of its own")]
    Claimed { node: Name, other: Name },
    #[error("more than one worker is named {0}; give each a name of its own")]
    DuplicateName(Name),
    #[error("{0} is known to the broker, but does not answer")]
    SilentMailbox(Name),
    #[error("{found} of the {usual} workers that its sibling pods run answer; if that is all, list them under `nodes`")]
    FewerWorkers { found: usize, usual: usize },
    #[error("its worker has only just started, and another may follow")]
    Starting,
    #[error("it has more than {0} workers")]
    TooManyWorkers(usize),
    #[error("it has no address yet, or its spec lacks the drain URL's port")]
    NoAddress,
    #[error("the drain URL at {address} {problem}")]
    DrainUrl { address: SocketAddr, problem: String },
}
