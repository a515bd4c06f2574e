//! One autoscaler on its way to being a rule.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tidegate_core::rule::{
    Count, Measure, MetricKind, MetricRule, Mode, OffsetReset, QueueRule, QueueSelector, Target,
};
use tidegate_core::{Name, Rule};

use crate::field::Field;
use crate::sources::Sources;

const MAX_NOTES: usize = 100;

pub struct Translation<'a> {
    pub rule: Rule,
    pub sources: &'a mut Sources,
    notes: &'a mut Vec<String>,
    noted: HashSet<String>,
    /// By selector, source and group.
    queue_places: HashMap<(QueueSelector, Option<Name>, Option<Name>), usize>,
}

impl<'a> Translation<'a> {
    /// Reads what an HPA and a ScaledObject have in common. A rule is named after the workload.
    pub fn start(root: &Field, sources: &'a mut Sources, notes: &'a mut Vec<String>) -> Result<Self, String> {
        let reference = root.get("spec").get("scaleTargetRef");
        let usual = Target::deployment(reference.get("name").required()?.to_ascii_lowercase());
        let kind = reference.get("kind").text().unwrap_or(&usual.kind);
        // These groups had the built-in workloads before `apps/v1`, and old manifests still name them.
        let is_retired = |version: &&str| version.starts_with("extensions/") || version.starts_with("apps/v1beta");
        let api_version = reference.get("apiVersion").text().filter(|it| !is_retired(it)).unwrap_or(&usual.api_version);
        let target = Target { api_version: api_version.into(), kind: kind.into(), name: usual.name.clone() };

        let mut rule = Rule::new(usual.name.clone(), 0, 0);
        rule.namespace = root.get("metadata").get("namespace").text().map(Into::into);
        rule.target = Some(target).filter(|target| *target != usual);
        rule.scale_down.window = Some(Duration::from_secs(300));
        Ok(Self { rule, sources, notes, noted: HashSet::new(), queue_places: HashMap::new() })
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = if self.notes.len() < MAX_NOTES { note.into() } else { "and more, which are not listed".to_owned() };
        if self.noted.insert(note.clone()) {
            self.notes.push(note);
        }
    }

    /// Keeps the rule from scaling, since it lacks something that the workload's size depends on.
    pub fn observe(&mut self, what: String) {
        self.rule.mode = Mode::Observe;
        self.note(format!("not supported: {what}"));
    }

    pub fn cannot_carry(&mut self, field: &Field, why: &str) {
        field.mark_read();
        self.observe(format!("{}: {why}", field.path));
    }

    /// Leaves out a field, if it is there, without which the rule reads the same and shrinks no sooner.
    pub fn drop(&mut self, field: &Field, why: &str) {
        field.mark_read();
        if field.exists() {
            self.note(format!("dropped {}: {why}", field.path));
        }
    }

    /// A rule lists a queue once, so two triggers on one become the entry that asks for more.
    pub fn add_queue(&mut self, queue: QueueRule) {
        let key = (queue.selector.clone(), queue.source.clone(), queue.group.clone());
        let place = *self.queue_places.entry(key).or_insert(self.rule.queues.len());
        let Some(listed) = self.rule.queues.get_mut(place) else { return self.rule.queues.push(queue) };
        listed.threshold = listed.threshold.zip(queue.threshold).map(|(a, b)| a.min(b));
        if queue.count == Count::All {
            listed.count = Count::All;
        }
        if queue.kind == MetricKind::Level {
            listed.kind = MetricKind::Level;
        }
        if queue.offset_reset == Some(OffsetReset::Earliest) {
            listed.offset_reset = queue.offset_reset;
        }
    }

    pub fn add_metric(&mut self, name: &str, measure: Measure) {
        let is_taken = self.rule.metrics.iter().any(|metric| *metric.name == *name);
        let name = if is_taken { format!("{name}-{}", self.rule.metrics.len() + 1) } else { name.to_owned() };
        self.rule.metrics.push(MetricRule { name: name.into(), measure });
    }

    /// For an HPA's own fields: the API server would have dropped one that is unknown here too.
    pub fn report_unread(&mut self, field: &Field) {
        field.unread(&mut |path| self.note(format!("dropped {path}")));
    }

    /// For everything else, of which it is not known what it does.
    pub fn refuse_unread(&mut self, field: &Field) {
        field.unread(&mut |path| self.observe(format!("{path}: it has no counterpart")));
        field.mark_read();
    }

    pub fn finish(self) -> Result<Rule, String> {
        if self.rule.queues.is_empty() && self.rule.metrics.is_empty() && self.rule.schedules.is_empty() {
            return Err("a rule needs a queue, a metric or a schedule, and it has none that Tidegate can read".into());
        }
        Ok(self.rule)
    }
}
