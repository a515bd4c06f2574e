//! The pods that CPU or memory use asks for, with the care that the HPA takes.
//!
//! A pod without a usable sample is assumed to be at the target when the others say shrink, and idle when they say
//! grow. If that turns the answer round, nothing changes.

use std::collections::HashMap;
use std::time::Duration;

use super::Pass;
use super::anchor::Anchor;
use crate::drain::Tracked;
use crate::rule::ResourceTarget;
use crate::workload::{ContainerUsage, PodUsage, Stage};
use crate::{Name, Reason};

/// metrics-server samples every 15 to 60 seconds.
const USAGE_FRESH_FOR: Duration = Duration::from_secs(90);
const MEBIBYTE: f64 = 1024.0 * 1024.0;

pub fn ask(
    pass: &mut Pass<'_>,
    name: &Name,
    target: ResourceTarget,
    container: Option<&Name>,
    tracked: &Tracked,
    anchor: &mut Anchor,
) -> Result<u32, Name> {
    let started = || tracked.live().map(|pod| &pod.pod).filter(|pod| pod.stage > Stage::Pending);
    let started_pods = u32::try_from(started().count()).unwrap_or(u32::MAX);
    // The samples of the pods that stay do not yet show the load of these.
    let just_removed = anchor.started_pods(pass, started_pods).saturating_sub(started_pods);
    if pass.current == 0 {
        return Ok(0);
    }
    let samples = match &tracked.usage {
        Some((usage, at)) if pass.alarm.waits_for(*at + USAGE_FRESH_FOR) => usage.as_ref().map_err(Name::clone)?,
        _ => return Err("metrics.k8s.io has not answered; check that metrics-server runs".into()),
    };
    let samples: HashMap<_, _> = samples.iter().map(|sample| (&sample.pod, sample)).collect();
    let (mut used, mut allowed, mut sampled, mut unsampled) = (0.0, 0.0, 0.0, 0.0);
    for pod in started() {
        match samples.get(&pod.name) {
            // Starting up burns CPU that says nothing about the load. A pod that load made unready does count.
            Some(sample) if target.is_cpu() && sample.starting => unsampled += 1.0,
            Some(sample) => {
                let (pod_used, pod_allowed) = measure(sample, target, container)?;
                used += pod_used;
                allowed += pod_allowed;
                sampled += 1.0;
            }
            None => unsampled += 1.0,
        }
    }
    let ratio = used / allowed;
    if !ratio.is_finite() {
        return Err("no ready pod has a sample yet".into());
    }
    let pods = if ratio > 1.0 {
        pass.round(ratio * sampled).max(pass.current_without_spare())
    } else {
        pass.round(ratio * (sampled + f64::from(just_removed)) + unsampled).min(pass.current_without_spare().max(1))
    };
    let (unit, target) = match target {
        ResourceTarget::CpuPercent(percent) | ResourceTarget::MemoryPercent(percent) => ("%", percent),
        ResourceTarget::CpuCores(cores) => ("m", cores * 1000.0),
        ResourceTarget::MemoryBytes(bytes) => (" MiB", bytes as f64 / MEBIBYTE),
    };
    Ok(pass.because(pods, Reason::Metric { pods, name: name.clone(), value: (ratio * target).round(), unit, target }))
}

/// What a pod uses, and what it would use at the target.
fn measure(sample: &PodUsage, target: ResourceTarget, container: Option<&Name>) -> Result<(f64, f64), Name> {
    let is_counted = |each: &&ContainerUsage| container.map_or(!each.is_whole_pod(), |name| each.name == *name);
    let counted = || sample.containers.iter().filter(is_counted);
    if let Some(name) = container
        && counted().next().is_none()
    {
        return Err(format!("pod {} has no container {name}", sample.pod).into());
    }
    let requested = |resource: &str, request: fn(&ContainerUsage) -> Option<f64>| {
        let of_pod = sample.containers.iter().find(|each| each.is_whole_pod()).and_then(request);
        if let Some(amount) = of_pod
            && amount > 0.0
            && container.is_none()
        {
            return Ok(amount);
        }
        let missing =
            |name| format!("container {name} requests no {resource}: give it a request, or name another `container`");
        let requests =
            counted().map(|each| request(each).filter(|&amount| amount > 0.0).ok_or_else(|| missing(&each.name)));
        requests.sum::<Result<f64, _>>()
    };
    let cpu = counted().map(|each| each.cpu_cores).sum();
    let memory = counted().map(|each| each.memory_bytes).sum();
    Ok(match target {
        ResourceTarget::CpuPercent(percent) => (cpu, requested("cpu", |each| each.cpu_request)? * percent / 100.0),
        ResourceTarget::CpuCores(cores) => (cpu, cores),
        ResourceTarget::MemoryPercent(percent) => {
            (memory, requested("memory", |each| each.memory_request)? * percent / 100.0)
        }
        ResourceTarget::MemoryBytes(bytes) => (memory, bytes as f64),
    })
}
