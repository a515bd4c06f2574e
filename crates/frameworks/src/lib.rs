//! The job frameworks that keep their queues in Redis. Each has a folder with its `layout` (which keys make a queue),
//! its `advice` for `doctor` and, if its workers can be reached through Redis, its `control`.
//!
//! A layout counts the jobs that wait, that run and that are due. Only a live worker moves a due job into its queue, or
//! takes back a dead worker's, so both have to wake a consumer that is at zero. Jobs that are due later keep no pod.

mod bull;
mod counter;
mod dramatiq;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod questions;
mod rq;
pub mod sidekiq;

use tidegate_connect::redis::{Layout, Options};
use tidegate_core::reading::Advice;

pub use self::counter::{Counter, Listing, Marker, Wanted};

/// A new one adds its line here. Of two that recognise a key, the first is taken.
const FRAMEWORKS: [&Framework; 5] = [&rq::RQ, &sidekiq::SIDEKIQ, &bull::BULLMQ, &bull::BULL, &dramatiq::DRAMATIQ];

pub struct Framework {
    pub layout: Layout,
    pub title: &'static str,
    /// Its counter gives a total of finished jobs, which `wait` needs.
    pub counts_finished: bool,
    /// What its keys start with, unless the app says otherwise.
    usual_prefix: &'static str,
    /// Takes the start of its keys.
    counter: fn(String) -> Box<dyn Counter>,
    /// The prefix and the queue in one of its keys.
    parse_key: fn(&str) -> Option<(&str, &str)>,
    at_sigterm: SigtermAdvice,
}

/// What a framework does to running jobs at SIGTERM, and how to avoid it.
struct SigtermAdvice {
    text: &'static str,
    fix: &'static str,
}

/// A key that is plainly one of a framework's.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub framework: &'static Framework,
    pub prefix: &'a str,
    pub queue: &'a str,
}

impl Framework {
    pub fn of(layout: Layout) -> Option<&'static Self> {
        FRAMEWORKS.into_iter().find(|framework| framework.layout == layout)
    }

    pub fn counter(&self, options: &Options) -> Box<dyn Counter> {
        (self.counter)(self.root(options))
    }

    /// What a rollout, an eviction or an unproved scale-in does to a running job.
    pub fn sigterm_advice(&self) -> Advice {
        Advice { code: "sigterm", queue: None, text: self.at_sigterm.text.into(), fix: self.at_sigterm.fix.into() }
    }

    /// What all its keys start with.
    fn root(&self, options: &Options) -> String {
        match options.framework_prefix.as_deref().unwrap_or(self.usual_prefix) {
            "" => options.prefix.clone(),
            own => format!("{}{own}:", options.prefix),
        }
    }
}

impl<'a> Sighting<'a> {
    pub fn of(key: &'a str) -> Option<Self> {
        FRAMEWORKS.into_iter().find_map(|framework| {
            let (prefix, queue) = (framework.parse_key)(key).filter(|(_, queue)| !queue.is_empty())?;
            Some(Self { framework, prefix, queue })
        })
    }

    /// The options of a URL that reads it.
    pub fn url_options(&self) -> String {
        let layout = format!("layout={}", self.framework.layout.name());
        if self.prefix == self.framework.usual_prefix {
            return layout;
        }
        format!("{layout}&prefix={}", tidegate_connect::encode(self.prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leads_to_its_layout_and_queue() {
        for (key, expected) in [
            ("queue:mail", Some(("layout=sidekiq", "mail"))),
            ("shop:queue:mail", Some(("layout=sidekiq&prefix=shop", "mail"))),
            ("rq:queue:mail", Some(("layout=rq", "mail"))),
            ("rq:queue:mail:intermediate", Some(("layout=rq", "mail"))),
            ("bull:mail:wait", Some(("layout=bullmq", "mail"))),
            ("bull:queue:wait", Some(("layout=bullmq", "queue"))),
            ("{jobs}:mail:prioritized", Some(("layout=bullmq&prefix=%7Bjobs%7D", "mail"))),
            ("dramatiq:mail.DQ.msgs", Some(("layout=dramatiq", "mail"))),
            ("dramatiq:mail", Some(("layout=dramatiq", "mail"))),
            ("resque:queue:mail", None),
            ("mail:wait", None),
            ("queue:", None),
        ] {
            let seen = Sighting::of(key).map(|sighting| (sighting.url_options(), sighting.queue));
            assert_eq!(seen.as_ref().map(|(options, queue)| (&**options, *queue)), expected, "{key}");
        }
    }
}
