//! Other uses of a RabbitMQ source's settings, such as Celery's remote control.

use std::io;

use async_compat::Compat;
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use secrecy::ExposeSecret;
use tidegate_core::Name;
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::management::Management;
use super::reactor;
use crate::{Access, Address, Failure, Settings};

/// Opens a connection of the caller's own, shown in the broker's pages as `tidegate: {purpose}`.
///
/// The caller sets the deadline, and shows a failure through [`Settings::describe`].
pub async fn connect(settings: &Settings, purpose: &str) -> Result<Connection, Failure> {
    let access = settings.access().await?;
    access.first_to_connect(|address| connect_to(&access, address, purpose)).await
}

async fn connect_to(access: &Access, address: &Address, purpose: &str) -> Result<Connection, Failure> {
    let Endpoint { host, port, tls, vhost, user, password } = Endpoint::checked(access, address)?;
    let stream = Mutex::new(Some(access.dial(&host, port, tls).await?));
    let userinfo = AMQPUserInfo { username: user, password: password.expose_secret().into() };
    let uri = AMQPUri {
        scheme: AMQPScheme::AMQP,
        authority: AMQPAuthority { userinfo, host, port },
        vhost,
        query: AMQPQueryString::default(),
    };
    let properties = ConnectionProperties::default().with_connection_name(format!("tidegate: {purpose}").into());
    let hand_over = async move |_, _| {
        let stream = stream.lock().await.take().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        Ok(AsyncTcpStream::Plain(Compat::new(stream)))
    };
    Ok(Connection::connector(uri, reactor::runtime(), hand_over, properties).await?)
}

/// The name of every queue in the vhost. It needs the management API, and costs the broker a whole listing.
pub async fn queue_names(settings: &Settings) -> Result<Vec<Name>, Failure> {
    #[derive(serde::Deserialize)]
    struct Queue {
        name: Name,
    }

    let access = settings.access().await?;
    let list = async |address| Ok(Management::new(&access, address)?.queues("disable_stats=true&columns=name").await?);
    let queues: Vec<Queue> = access.first_to_connect(list).await?;
    Ok(queues.into_iter().map(|queue| queue.name).collect())
}
