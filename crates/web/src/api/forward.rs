//! A follower holds no decisions, so it asks the leader and passes the answer on.
//!
//! A redirect would not do: someone who reached this replica through a port-forward or an ingress cannot reach the
//! leader's pod address.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Refusal;
use crate::client::FORWARDED;
use crate::{Client, ClientError, Role, Shared};

/// The way to the leader.
pub(crate) struct Route {
    identity: String,
    pub client: Client,
}

impl Route {
    /// `None` if this replica can answer by itself.
    pub(crate) fn find(shared: &Shared) -> Result<Option<Self>, Refusal> {
        let Role::Follower(leader) = shared.read().role.clone() else { return Ok(None) };
        let leader = leader.ok_or_else(|| Refusal::unavailable("no replica leads just now"))?;
        let identity = leader.identity;
        let Some(address) = leader.address else {
            return Err(Refusal::unavailable(format!("{identity} leads and has given no address, so ask it directly")));
        };
        let client = Client::for_leader(&address).map_err(|error| unreachable(&identity, &error))?;
        Ok(Some(Self { identity, client }))
    }

    pub(crate) fn refusal(&self, error: ClientError) -> Refusal {
        match error {
            ClientError::Refused { status, text } => Refusal { status, text },
            error => unreachable(&self.identity, &error),
        }
    }
}

fn unreachable(leader: &str, error: &ClientError) -> Refusal {
    Refusal::unavailable(format!("{leader} leads, and this replica could not ask it ({error})"))
}

pub(crate) async fn to_leader(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let Some(route) = Route::find(&shared)? else { return Ok(next.run(request).await) };
    if request.headers().contains_key(FORWARDED) {
        return Err(Refusal::unavailable("the lead is changing hands"));
    }
    let asked = request.uri().clone();
    let (status, body) = route.client.forward(&asked).await.map_err(|error| route.refusal(error))?;
    Ok((status, [(CONTENT_TYPE, "application/json")], body).into_response())
}
