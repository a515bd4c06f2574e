//! Plugs the real cluster, sources, workers and rule store into the controller's ports.

mod archive;
mod cluster;
mod sources;
mod status;
mod store;

use std::sync::Arc;

use tidegate_cluster::Leadership;
use tidegate_controller::ports::{Election, Ports};
use tidegate_controller::{Effects, Shared, system_time};
use tidegate_core::Run;
use tidegate_sources::Sources;
use tidegate_workers::Caller;

pub use self::archive::{ConfigMaps, config_map_name};
pub use self::cluster::observation;
use self::cluster::{ClusterWatch, ClusterWriter, Lease};
use self::sources::{LiveSources, LiveWorkers};
use self::status::Reporter;
use crate::args::fleet::Setup;

/// For a controller. With `election`, it acts only while it holds the Lease.
pub fn connect(setup: &Setup, election: Option<Leadership>, shared: &Arc<Shared>) -> Ports {
    let (sources, sweeps) = Sources::start(&setup.sources);
    let leadership = election.clone().unwrap_or_else(Leadership::sole);
    let writer = setup.cluster.writer(leadership.clone());
    let feed = setup.store.watch(setup.context.clone());
    let objects = if setup.settings.run == Run::Live { feed.objects() } else { None };
    let reporter = objects.map(|objects| Reporter::new(objects, shared.clone(), setup.cluster.clone(), leadership));
    Ports {
        rules: store::rules(feed, reporter),
        history: store::history(&setup.store),
        sources: Arc::new(LiveSources(sources)),
        sweeps,
        watch: Box::new(ClusterWatch(setup.cluster.watch(&setup.context.namespaces))),
        writer: Arc::new(ClusterWriter(writer)),
        workers: Arc::new(workers(setup)),
        election: election.map(|leadership| Arc::new(Lease::new(leadership)) as Arc<dyn Election>),
        wall_clock: Arc::new(system_time),
    }
}

/// For a command that drives a fleet by itself.
pub fn effects(setup: &Setup) -> Effects {
    let writer = ClusterWriter(setup.cluster.writer(Leadership::sole()));
    Effects::new(Arc::new(writer), Arc::new(workers(setup)), None)
}

fn workers(setup: &Setup) -> LiveWorkers {
    let caller = Caller::new(&setup.sources);
    LiveWorkers(if setup.settings.has_tenants { caller.among_tenants() } else { caller })
}
