//! What users wrote and stored for the last release goes on working. `scale_in::upgrade` has a drain that is under way.
//!
//! These go by files that the release gave. Under `./dev upgrade` the release itself runs, and the files are checked.

mod stores;
mod surface;

use std::fs;

use tidegate_lab::scratch_dir;

use crate::chart::{project, template_of};
use crate::site::succeed;

/// `helm upgrade --reuse-values` takes the release's defaults in place of ours, so that every later value is missing.
#[tokio::test]
async fn the_releases_chart_values_render_by_themselves() {
    let chart = scratch_dir("reused-values").join("chart");
    let mut copy = std::process::Command::new("cp");
    copy.arg("-r").arg(project("deploy/chart")).arg(&chart);
    succeed(copy).await;
    fs::write(chart.join("values.yaml"), include_str!("upgrade/values.yaml")).unwrap();
    let rendered = succeed(template_of(&chart, &["monitoring.serviceMonitor=true,metricsApi.enabled=true"])).await;
    for kind in ["Deployment", "Role", "ServiceMonitor", "APIService", "Job"] {
        assert!(rendered.contains(&format!("kind: {kind}\n")), "{kind}");
    }
}
