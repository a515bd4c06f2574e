//! Turns HorizontalPodAutoscalers and KEDA ScaledObjects into rules.
//!
//! A rule scales only if it reads what the original read, and shrinks no sooner. Any other only observes, with the reason.
//! Every field that is not read is reported, by its path and never with its value, which is how no secret can leak
//! through a field we do not know.

mod address;
mod behavior;
mod field;
mod hpa;
mod keda;
mod report;
mod shared_queues;
mod sources;
mod translation;

use std::collections::{BTreeSet, HashMap, HashSet};

use tidegate_core::RuleSet;
use tidegate_core::rule::{Context, Flaw, Mode};
use tidegate_formats::document::Node;
use tidegate_formats::print;

use self::field::{Field, Seen};
pub use self::report::{Autoscaler, Outcome};
use self::sources::Sources;
use self::translation::Translation;

const HPA: &str = "HorizontalPodAutoscaler";
const SCALED_OBJECT: &str = "ScaledObject";

/// Its `Display` is the report: what became of each autoscaler, the sources to configure, and the steps to cut over.
#[derive(Default)]
pub struct Import {
    /// Every one of them is valid.
    pub rules: RuleSet,
    pub autoscalers: Vec<Autoscaler>,
    sources: Sources,
}

/// Imports the autoscalers among `documents`, which may be lists and may hold any other objects.
pub fn import(documents: &[Node], context: &Context) -> Import {
    let mut objects = Vec::new();
    documents.iter().for_each(|document| flatten(document, "", &mut objects));
    let authentications: HashMap<_, _> =
        objects.iter().filter(|it| it.kind.ends_with("TriggerAuthentication")).map(|it| (it.key(), it.node)).collect();
    let scaled_objects: HashSet<_> = objects.iter().filter(|it| it.kind == SCALED_OBJECT).map(Object::key).collect();

    let mut import = Import::default();
    let mut taken = HashSet::new();
    for object in objects.iter().filter(|object| [HPA, SCALED_OBJECT, "ScaledJob"].contains(&object.kind)) {
        let mut autoscaler = Autoscaler::new(object);
        let owner = object.owner(SCALED_OBJECT);
        let translated = match (object.kind, owner) {
            (HPA, Some(owner)) if scaled_objects.contains(&(SCALED_OBJECT, object.namespace, owner)) => continue,
            (HPA, Some(owner)) => Err(format!("KEDA made it; import ScaledObject {owner} instead")),
            (HPA, None) => translate(object, &mut import.sources, &mut autoscaler.notes, hpa::translate),
            (SCALED_OBJECT, _) => translate(object, &mut import.sources, &mut autoscaler.notes, |root, to| {
                keda::translate(root, &authentications, to)
            }),
            _ => Err("Tidegate scales workloads, and starts no Jobs".to_owned()),
        };
        let checked = translated.and_then(|rule| match rule.flaws(context, &BTreeSet::new()).first() {
            Some(flaw) => Err(invalid(flaw)),
            None => {
                let is_first = taken.insert(rule.id(&context.default_namespace));
                if is_first {
                    Ok(rule)
                } else {
                    Err(format!("an earlier autoscaler already gave {} a rule", rule.name))
                }
            }
        });
        autoscaler.outcome = match checked {
            Ok(rule) => {
                let outcome = Outcome::Imported { consumer: rule.name.clone(), mode: rule.mode };
                import.rules.consumers.push(rule);
                outcome
            }
            Err(why) => Outcome::Skipped(why),
        };
        import.autoscalers.push(autoscaler);
    }
    import.sources.keep_used(&mut import.rules.consumers);
    import.observe_shared_queues();
    import
}

impl Import {
    fn observe_shared_queues(&mut self) {
        let sharing = shared_queues::among(&self.rules.consumers);
        let imported = self.autoscalers.iter_mut().filter(|it| matches!(it.outcome, Outcome::Imported { .. }));
        for (place, (autoscaler, rule)) in imported.zip(&mut self.rules.consumers).enumerate() {
            if sharing.contains(&place) {
                rule.mode = Mode::Observe;
                autoscaler.outcome = Outcome::Imported { consumer: rule.name.clone(), mode: rule.mode };
                autoscaler.notes.push(
                    "not supported: another rule reads one of its queues. KEDA sized each for all of the work, and \
                     Tidegate splits it by `share`; check the thresholds"
                        .to_owned(),
                );
            }
        }
    }
}

fn translate(
    object: &Object,
    sources: &mut Sources,
    notes: &mut Vec<String>,
    read: impl FnOnce(&Field, &mut Translation) -> Result<(), String>,
) -> Result<tidegate_core::Rule, String> {
    let seen = Seen::default();
    let root = Field::root(object.node, &seen);
    let mut translation = Translation::start(&root, sources, notes)?;
    read(&root, &mut translation)?;
    // What is checked, and compared with other rules, must be what `apply` will read.
    print::read_back(&translation.finish()?).map_err(|flaws| flaws.first().map(invalid).unwrap_or_default())
}

fn invalid(flaw: &Flaw) -> String {
    format!("its rule would not be valid: {flaw}")
}

/// A Kubernetes object. What it lacks is empty.
struct Object<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    node: &'a Node,
}

impl<'a> Object<'a> {
    fn key(&self) -> (&'a str, &'a str, &'a str) {
        (self.kind, self.namespace, self.name)
    }

    fn owner(&self, kind: &str) -> Option<&'a str> {
        let owners = self.node.get("metadata")?.get("ownerReferences")?.items();
        owners.iter().find(|owner| text(owner, "kind") == kind).map(|owner| text(owner, "name"))
    }
}

/// The items of a `HorizontalPodAutoscalerList` do not say what they are, so a list passes its kind down.
fn flatten<'a>(node: &'a Node, usual_kind: &'a str, objects: &mut Vec<Object<'a>>) {
    let kind = Some(text(node, "kind")).filter(|kind| !kind.is_empty()).unwrap_or(usual_kind);
    for item in node.get("items").unwrap_or(node).items() {
        flatten(item, kind.strip_suffix("List").unwrap_or_default(), objects);
    }
    let metadata = node.get("metadata").unwrap_or(node);
    objects.push(Object { kind, namespace: text(metadata, "namespace"), name: text(metadata, "name"), node });
}

fn text<'a>(node: &'a Node, key: &str) -> &'a str {
    node.get(key).and_then(Node::as_text).unwrap_or_default().trim()
}
