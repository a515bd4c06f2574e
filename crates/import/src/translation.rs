//! One autoscaler on its way to being a rule.

use std::collections::HashSet;
use std::time::Duration;

use tidegate_core::Rule;
use tidegate_core::rule::{Measure, MetricRule, Mode, Target};

use crate::field::Field;
use crate::sources::Sources;

const MAX_NOTES: usize = 100;
/// Why some fields have no counterpart, by the end of their path.
const WHY_DROPPED: [(&str, &str); 7] = [
    (".cooldownPeriod", "it governs only KEDA's last step to zero; here scale_down.window governs every step"),
    (".pollingInterval", "Tidegate sets its own pace"),
    (".idleReplicaCount", "`min` holds at all times; make it 0 to scale to zero"),
    (".restoreToOriginalReplicaCount", "a workload is left at its size when its rule is deleted"),
    (".excludePersistentLag", "lag on a stuck partition counts too"),
    (".tolerance", "Tidegate has no tolerance band"),
    (".unsafeSsl", "certificates are verified; give the source a ca_file"),
];

pub struct Translation<'a> {
    pub rule: Rule,
    pub sources: &'a mut Sources,
    notes: &'a mut Vec<String>,
    noted: HashSet<String>,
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
        Ok(Self { rule, sources, notes, noted: HashSet::new() })
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = if self.notes.len() < MAX_NOTES { note.into() } else { "and more, which are not listed".to_owned() };
        if self.noted.insert(note.clone()) {
            self.notes.push(note);
        }
    }

    /// Leaves out something that the workload's size depends on, so that the rule must not be trusted to scale it.
    pub fn cannot_carry(&mut self, field: &Field, why: &str) {
        field.settle();
        self.rule.mode = Mode::Observe;
        self.note(format!("not supported: {}: {why}", field.path));
    }

    pub fn add_metric(&mut self, name: &str, measure: Measure) {
        let is_taken = self.rule.metrics.iter().any(|metric| *metric.name == *name);
        let name = if is_taken { format!("{name}-{}", self.rule.metrics.len() + 1) } else { name.to_owned() };
        self.rule.metrics.push(MetricRule { name: name.into(), measure });
    }

    pub fn report_unread(&mut self, field: &Field) {
        field.unread(&mut |path| {
            let why = WHY_DROPPED.iter().find(|(end, _)| path.ends_with(end)).map(|(_, why)| format!(": {why}"));
            self.note(format!("dropped {path}{}", why.unwrap_or_default()));
        });
    }

    pub fn finish(mut self, root: &Field) -> Result<Rule, String> {
        if self.rule.queues.is_empty() && self.rule.metrics.is_empty() {
            return Err("a rule needs a queue or a metric, and it has none that Tidegate can read".to_owned());
        }
        self.report_unread(&root.get("spec"));
        for (key, annotation) in root.get("metadata").get("annotations").entries() {
            if key.starts_with("metric-config.") || key.starts_with("autoscaling.keda.sh/") {
                self.report_unread(&annotation);
            }
        }
        Ok(self.rule)
    }
}
