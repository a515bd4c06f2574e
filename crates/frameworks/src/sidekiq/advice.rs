use crate::SigtermAdvice;

pub const AT_SIGTERM: SigtermAdvice = SigtermAdvice {
    text: "Sidekiq gives a running job 25 s after SIGTERM, and then puts it back to run again from its start; a process \
           that is killed first loses the job",
    fix: "give the rule `workers: sidekiq` and `guard`, and keep terminationGracePeriodSeconds above Sidekiq's --timeout",
};
