use jiff::Timestamp;
use tidegate_connect::redis::{Keyspace, Request};
use tidegate_core::Name;
use tidegate_core::reading::Advice;

use crate::questions::{ask_each, count_due};
use crate::{SigtermAdvice, counter};

pub const AT_SIGTERM: SigtermAdvice = SigtermAdvice {
    text: "RQ finishes a running job after SIGTERM, but loses one that it has only just fetched, and a second SIGTERM \
           kills the job",
    fix: "load the adapter that `tidegate adapter rq` prints, and give the rule `workers` and `guard`",
};

/// A scheduler moves a due job within a second.
const OVERDUE_SECONDS: i64 = 60;

pub async fn find(keyspace: &mut Keyspace, root: &str, queues: &[Name]) -> Vec<Advice> {
    let long_ago = Timestamp::now().as_second() - OVERDUE_SECONDS;
    let answers = ask_each(keyspace, queues, |queue| {
        [
            Request::new("EXISTS", &format!("{root}suspended")),
            count_due(&format!("{root}scheduled:{queue}"), long_ago),
            Request::new("EXISTS", &format!("{root}workers:{queue}")),
            Request::new("EXISTS", &format!("{root}scheduler-lock:{queue}")),
        ]
    });
    let mut advice = Vec::new();
    for (queue, answers) in queues.iter().zip(answers.await) {
        let [is_suspended, has_overdue, has_workers, has_scheduler] =
            answers.map(|answer| answer.count().is_ok_and(|count| count > 0));
        if is_suspended {
            advice.push(counter::paused(queue, "run `rq resume`"));
        } else if has_overdue && has_workers && !has_scheduler {
            advice.push(Advice {
                code: "no_scheduler",
                queue: Some(queue.clone()),
                text: format!("queue {queue:?} has due jobs that no scheduler enqueues, and they count as work"),
                fix: "start its workers with --with-scheduler".into(),
            });
        }
    }
    advice
}
