//! What the operator chose, for all rules alike.

use crate::Name;
use crate::reading::Catalog;
use crate::rule::Rounding;

#[derive(Clone, Debug)]
pub struct Settings {
    /// For rules that name none.
    pub namespace: Name,
    pub rounding: Rounding,
    pub sources: Catalog,
    pub run: Run,
    /// Tells this Tidegate from others in the cluster, and stays the same through restarts. It signs each fence.
    pub installation: Option<Name>,
    /// The webhook is served. Without it, a rule's `guard` has no effect but to put its consumer in trouble.
    pub serves_guard: bool,
    /// Each namespace is a team that writes its own rules, so a queue is shared only within a namespace.
    pub has_tenants: bool,
}

impl Settings {
    pub fn new(namespace: impl Into<Name>, sources: Catalog) -> Self {
        let (rounding, run) = Default::default();
        Self {
            namespace: namespace.into(),
            rounding,
            sources,
            run,
            installation: None,
            serves_guard: false,
            has_tenants: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Run {
    #[default]
    Live,
    /// Workers are asked, but nothing is changed.
    Dry,
    /// A dry run of one moment: no window or timer applies, since there is no history.
    Plan,
}
