//! Whose workers a call may address.
//!
//! A rule is checked when it is loaded. But a fence is undone by the record on its pod, which names a source and
//! workers too, and whoever may edit a pod can write that.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_core::Name;
use tidegate_core::worker::{Call, Request};
use tidegate_sources::Config;

use crate::Error;

#[derive(Clone)]
pub(crate) struct Reach {
    reserved_sources: Arc<BTreeMap<Name, Vec<Name>>>,
    has_tenants: bool,
}

impl Reach {
    pub fn new(sources: &Config) -> Self {
        Self { reserved_sources: Arc::new(sources.reserved_sources().clone()), has_tenants: false }
    }

    pub fn among_tenants(self) -> Self {
        Self { has_tenants: true, ..self }
    }

    pub fn check(&self, source: &str, call: &Call) -> Result<(), Error> {
        let namespace = &call.workload.namespace;
        if self.reserved_sources.get(source).is_some_and(|only| !only.contains(namespace)) {
            return Err(Error::Reserved { namespace: namespace.clone(), broker: source.into() });
        }
        if !self.has_tenants {
            return Ok(());
        }
        let recorded = match &call.request {
            Request::Inspect => &[],
            Request::Fence(record) | Request::Unfence(record) => &record.subscriptions[..],
        };
        let mut nodes = call.workers.node_names().iter().chain(recorded.iter().map(|listed| &listed.node));
        let is_own = |node: &Name| node.rsplit_once('@').is_some_and(|(_, host)| host == "{pod}" || host == &*call.pod);
        nodes.find(|node| !is_own(node)).map_or(Ok(()), |node| Err(Error::ForeignWorker(node.clone())))
    }
}
