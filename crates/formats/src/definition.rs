//! The keys of a rule. The reader, the printer, the JSON Schema and the CRD all follow from these tables.
//!
//! A key names the field of the core's type that holds it, its form, and what it means. Its default is that field's.
//! Whether the values make sense together is the core's to say.

mod guard;
mod metric;
mod queue;
mod target;
mod workers;

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value as Json, json};
use tidegate_core::rule::{
    Active, AfterTimeout, Budget, Combine, Drain, Mode, OnUnknown, Pace, Rounding, Schedule, TimeOfDay,
};
use tidegate_core::{Name, Rule};

use self::guard::GuardSwitch;
use self::metric::{BrakeEntry, MetricEntry};
use self::queue::QueueEntry;
use self::target::TargetKeys;
use crate::document::{self, Node};
use crate::form::collections::{ByName, Days, PerName};
use crate::form::map::{self, Key, Keys, Map, each_required, key};
use crate::form::scalars::{
    Amount, Choice, Clock, Integer, Label, ObjectName, Pods, Positive, Switch, Text, Time, Units, Words, Zone,
};
use crate::form::{Dialect, Form, Reader, joined};

impl Keys for Rule {
    const KEYS: &[Key<Self>] = &[
        key!(name: ObjectName, "The consumer's name, and by default its Deployment's.")
            .required("the name of the workload")
            .in_metadata(),
        key!(namespace: Option<Label>, "Default: --namespace, else the kubeconfig's or the pod's own.").in_metadata(),
        key!(target: Option<TargetKeys>, "Any workload in its namespace that has a /scale subresource."),
        key!(min: Pods, "The fewest pods to run.").required("the fewest pods to run, such as 0 or 1"),
        key!(max: Pods, "The most pods to run.").required("the most pods to run"),
        key!(mode: Choice<Mode>, "observe decides and reports, and scales nothing. Default: scale.")
            .warn_if_empty("`scale` or `observe`"),
        workers::KEY,
        key!(wait: Option<Time>, "In place of thresholds: 95% of tasks should start within this, such as 30s."),
        key!(forecast: Switch, "Learns the bursts that recur, and has pods ready for them. Default: false."),
        key!(queues: Vec<QueueEntry>, "The queues that it works on."),
        key!(combine: Choice<Combine>, "How the queues' counts are joined. Default: sum."),
        key!(metrics: Vec<MetricEntry>, "Each asks for its own count; the highest of these and the queues wins."),
        key!(brakes: Vec<BrakeEntry>, "Readings that hold or reverse growth.")
            .warn_if_empty("a list, which may be `[]`"),
        key!(spare: Pods, "Idle pods kept on top of the work."),
        key!(activate_above: Amount, "At zero pods, wake only for more work than this."),
        key!(active: Option<Active>, "The fewest pods while there is work enough to wake it, or a schedule runs.")
            .refuse_if_empty("`{min: 1, cooldown: 5m}`"),
        key!(rounding: Option<Choice<Rounding>>, "Default: up, or what --rounding says."),
        key!(scale_up: Map<Pace>, "How fast it may grow. Default: at once."),
        key!(scale_down: Map<Pace>, "How fast it may shrink."),
        key!(drain: Map<Drain>, "What to do with a fenced pod that stays busy."),
        key!("protect" in protect_after: Option<Protect>, "Shields a pod from node autoscalers.")
            .warn_if_empty("a time, as in `{after: 30s}`"),
        key!(guard: GuardSwitch, guard::ABOUT).refuse_if_empty(guard::FORMS),
        key!(on_unknown: Option<Map<OnUnknown>>, "The fewest pods while a reading is unknown. Default: hold the size.")
            .warn_if_empty("a count, as in `{replicas: 1}`"),
        key!(schedules: Vec<Map<Schedule>>, "Higher minimums for parts of the day."),
        key!(uses: ByName<Units<1>>, "Units of each budget that one pod takes.")
            .warn_if_empty("the units of each budget, which may be `{}`"),
        key!(priority: Integer, "Higher is served first by a budget. Default: 0."),
        key!(weight: Positive, "Its part of a budget among equal priorities. Default: 1."),
    ];

    fn defaults() -> Self {
        Self::new(Name::default(), 0, 0)
    }
}

/// The form of a whole rule.
pub struct Consumer;

impl Form for Consumer {
    type Value = Rule;

    fn read(node: &Node, reader: &mut Reader) -> Option<Rule> {
        map::read(node, reader, |rule: Rule, _| Some(named(rule.name.clone(), rule)))
    }

    fn print(rule: &Rule, dialect: Dialect) -> Json {
        map::print(rule, dialect)
    }

    fn schema(dialect: Dialect) -> Json {
        let signals = each_required(&["queues", "metrics", "schedules"], dialect);
        joined(map::schema::<Rule>(dialect), json!({"anyOf": signals}))
    }
}

/// Gives a rule its name, which is also that of a target that has none.
pub fn named(name: Name, mut rule: Rule) -> Rule {
    if let Some(target) = rule.target.as_mut().filter(|target| target.name.is_empty()) {
        target.name = name.clone();
    }
    Rule { name, ..rule }
}

/// What an entry has under `key`, which can often be told even when the rest is wrong.
pub fn object_name(node: &Node, key: &str) -> Option<Name> {
    let name = node.get(key)?.as_text().map(str::trim).filter(|text| !text.is_empty())?;
    Some(name.to_ascii_lowercase().into())
}

/// The map that a table's cell holds as text.
fn map_in_cell(node: &Node, dialect: Dialect) -> Option<Node> {
    let text = dialect.text(node).filter(|text| dialect == Dialect::File && text.starts_with('{'))?;
    document::parse_embedded(text)
}

/// A CRD's schema has one type for each key, or none. Without one, the API server still checks the keys that it knows.
fn map_or_word(mut map: Json) -> Json {
    map.as_object_mut().and_then(|keys| keys.shift_remove("type"));
    joined(map, json!({"x-kubernetes-preserve-unknown-fields": true}))
}

impl Keys for Active {
    const KEYS: &[Key<Self>] = &[
        key!(min: Pods<1>, "At least this many pods. Default: 1.").always_printed(),
        key!(cooldown: Time, "For how long after the work has ended. Default: 0s."),
    ];

    fn defaults() -> Self {
        Self { min: 1, cooldown: Duration::ZERO }
    }
}

impl Form for Active {
    type Value = Self;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let in_cell = map_in_cell(node, reader.dialect);
        Map::<Self>::read(in_cell.as_ref().unwrap_or(node), reader)
    }

    fn print(active: &Self, dialect: Dialect) -> Json {
        map::print(active, dialect)
    }

    fn schema(dialect: Dialect) -> Json {
        map::schema::<Self>(dialect)
    }
}

impl Keys for Pace {
    const KEYS: &[Key<Self>] = &[
        key!(window: Option<Time>, "How long a new count must have been wanted, such as 90s or 5m."),
        key!(cooldown: Time, "The least time between two changes.").warn_if_empty("a time, such as 30s"),
        key!(step: Option<Pods<1>>, "The most pods in one change.").warn_if_empty("the most pods in one change"),
    ];

    fn defaults() -> Self {
        Self::default()
    }
}

impl Keys for Drain {
    const KEYS: &[Key<Self>] = &[
        key!(timeout: Option<Time>, "How long to wait for it, such as 6h. Default: for ever."),
        key!(then: Choice<AfterTimeout>, "What to do after that. Default: hold."),
    ];

    fn defaults() -> Self {
        Self::default()
    }
}

struct Protect {
    after: Duration,
}

impl Keys for Protect {
    const KEYS: &[Key<Self>] = &[key!(after: Time, "How long one task must have run.").required("a time, such as 30s")];

    fn defaults() -> Self {
        Self { after: Duration::ZERO }
    }
}

impl Form for Protect {
    type Value = Duration;

    fn read(node: &Node, reader: &mut Reader) -> Option<Duration> {
        map::read(node, reader, |keys: Self, _| Some(keys.after))
    }

    fn print(&after: &Duration, dialect: Dialect) -> Json {
        map::print(&Self { after }, dialect)
    }

    fn schema(dialect: Dialect) -> Json {
        map::schema::<Self>(dialect)
    }
}

impl Keys for OnUnknown {
    const KEYS: &[Key<Self>] = &[
        key!(replicas: Pods, "At least this many.").required("the pods to run while a reading is unknown"),
        key!(after: Time, "Once a reading has been unknown for this long. Default: 0s."),
    ];

    fn defaults() -> Self {
        Self { replicas: 0, after: Duration::ZERO }
    }
}

impl Keys for Schedule {
    const KEYS: &[Key<Self>] = &[
        key!(days: Days, "The days on which it starts, such as mon-fri or sat,sun. Default: every day."),
        key!(from: Clock, "When it starts.").required("the time at which it starts, such as 08:00"),
        key!(to: Clock, "When it ends; on the next day unless it is after `from`.")
            .required("the time at which it ends, such as 18:00"),
        key!(zone: Zone, "An IANA time zone. Default: UTC.").always_printed(),
        key!(min: Pods, "The fewest pods to run in that time.").required("the fewest pods to run in that time"),
    ];

    fn defaults() -> Self {
        Self { days: [true; 7], from: TimeOfDay(0), to: TimeOfDay(0), zone: TimeZone::UTC, min: 0 }
    }
}

pub const ABOUT_LIMIT: &str = "The units that its consumers may hold together.";
pub const A_LIMIT: &str = "the units that its consumers may hold together";

impl Keys for Budget {
    const KEYS: &[Key<Self>] = &[
        key!(name: Text, "What `uses` calls it.").required("the budget a name"),
        key!(limit: Units<0>, ABOUT_LIMIT).required(A_LIMIT),
    ];

    fn defaults() -> Self {
        Self { name: Name::default(), limit: 0 }
    }
}

impl PerName for Units<1> {
    const NOT_A_MAP: (&str, &str) = ("should give the units of each budget", "write it as {elasticsearch: 1}");
}

impl Words for Mode {
    const WORDS: &[(&str, Self)] = &[("scale", Self::Scale), ("observe", Self::Observe)];
}

impl Words for Combine {
    const WORDS: &[(&str, Self)] = &[("sum", Self::Sum), ("max", Self::Max)];
}

impl Words for Rounding {
    const WORDS: &[(&str, Self)] = &[("up", Self::Up), ("down", Self::Down)];
}

impl Words for AfterTimeout {
    const WORDS: &[(&str, Self)] = &[("hold", Self::Hold), ("unfence", Self::Unfence), ("remove", Self::Remove)];
}
