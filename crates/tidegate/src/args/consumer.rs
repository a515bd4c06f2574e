use std::fmt;
use std::str::FromStr;

use tidegate_core::rule::{Context, Target};
use tidegate_core::workload::WorkloadId;
use tidegate_core::{ConsumerId, Name, Rule};
use tidegate_store::{Error, Snapshot};

use super::cluster::ClusterArgs;

/// A consumer as it is typed: `NAME` or `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct ConsumerName {
    pub namespace: Option<Name>,
    pub name: Name,
}

impl FromStr for ConsumerName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        if name.is_empty() || name.contains('/') || namespace == Some("") {
            return Err("write NAME or NAMESPACE/NAME");
        }
        Ok(Self {
            namespace: namespace.map(|it| it.to_ascii_lowercase().into()),
            name: name.to_ascii_lowercase().into(),
        })
    }
}

impl fmt::Display for ConsumerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl ConsumerName {
    /// The consumer that is meant, whose rule may be invalid. Where no namespace is given at all, a name that only one
    /// consumer has is enough.
    pub fn find(&self, rules: &Snapshot, cluster: &ClusterArgs, context: &Context) -> Result<ConsumerId, Error> {
        let id = self.literally(context);
        let valid = rules.rules.consumers.iter().map(|rule| rule.id(&context.default_namespace));
        let mut known: Vec<_> = valid.chain(rules.problems.iter().filter_map(|it| it.consumer.clone())).collect();
        known.sort();
        known.dedup();
        let of_that_name: Vec<&ConsumerId> = known.iter().filter(|other| other.name == id.name).collect();
        match of_that_name[..] {
            _ if known.contains(&id) => Ok(id),
            [only] if self.namespace.is_none() && cluster.namespace.is_none() => Ok(only.clone()),
            _ => Err(Error::no_such_consumer(&id, &known)),
        }
    }

    /// The workload that the consumer scales, and its rule. With no valid rule, that is the Deployment of its name.
    pub fn workload<'a>(
        &self,
        rules: &'a Snapshot,
        cluster: &ClusterArgs,
        context: &Context,
    ) -> (WorkloadId, Option<&'a Rule>) {
        let id = self.find(rules, cluster, context).unwrap_or_else(|_| self.literally(context));
        let rule = rules.rules.consumers.iter().find(|rule| rule.id(&context.default_namespace) == id);
        let target = rule.and_then(|rule| rule.target.clone()).unwrap_or_else(|| Target::deployment(id.name));
        (WorkloadId { namespace: id.namespace, target }, rule)
    }

    fn literally(&self, context: &Context) -> ConsumerId {
        let namespace = self.namespace.as_ref().unwrap_or(&context.default_namespace);
        ConsumerId { namespace: namespace.clone(), name: self.name.clone() }
    }
}
