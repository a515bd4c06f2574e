//! The key `guard`: a switch, or a map that turns it on.

use serde_json::{Value as Json, json};
use tidegate_core::rule::Guard;

use super::{map_in_cell, map_or_word};
use crate::document::Node;
use crate::form::map::{self, Key, Keys, Map, key};
use crate::form::scalars::{self, Scalar, Switch, Time};
use crate::form::{Dialect, Form, Reader};
use crate::scalar::Error;

pub const ABOUT: &str = "true, or a map with a timeout: keeps busy pods through rollouts and evictions. \
                         Needs workers, and a Deployment or StatefulSet.";
pub const FORMS: &str = "`true`, `false` or `{timeout: 24h}`";

impl Keys for Guard {
    const KEYS: &[Key<Self>] =
        &[key!(timeout: Time, "How long a pod is kept once Kubernetes wants it gone, from 1s to 30d. Default: 24h.")];

    fn defaults() -> Self {
        Self::default()
    }
}

pub struct GuardSwitch;

impl Form for GuardSwitch {
    type Value = Option<Guard>;

    fn read(node: &Node, reader: &mut Reader) -> Option<Option<Guard>> {
        let in_cell = map_in_cell(node, reader.dialect);
        let node = in_cell.as_ref().unwrap_or(node);
        match node.as_text() {
            Some(_) => Some(scalars::parse(node, reader, switch)?.then(Guard::default)),
            None => Map::<Guard>::read(node, reader).map(Some),
        }
    }

    fn print(guard: &Option<Guard>, dialect: Dialect) -> Json {
        match guard {
            Some(guard) if *guard != Guard::default() => map::print(guard, dialect),
            _ => guard.is_some().into(),
        }
    }

    fn schema(dialect: Dialect) -> Json {
        let keys = map::schema::<Guard>(dialect);
        match dialect {
            Dialect::File => json!({"oneOf": [{"type": "boolean"}, keys]}),
            Dialect::Resource => map_or_word(keys),
        }
    }
}

fn switch(text: &str, dialect: Dialect) -> Result<bool, Error> {
    Switch::parse(text, dialect).map_err(|error| Error { fix: format!("use {FORMS}"), ..error })
}
