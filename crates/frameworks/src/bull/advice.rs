use crate::SigtermAdvice;

pub const BULLMQ_AT_SIGTERM: SigtermAdvice = SigtermAdvice {
    text: "BullMQ does not handle SIGTERM: the process dies with its jobs or, as a container's first process, ignores \
           the signal and takes more until it is killed",
    fix: "load the adapter that `tidegate adapter bullmq` prints, and give the rule `workers` and `guard`",
};

pub const BULL_AT_SIGTERM: SigtermAdvice = SigtermAdvice {
    text: "Bull does not handle SIGTERM, and a job that is cut off runs again once it counts as stalled; n8n gives its \
           jobs N8N_GRACEFUL_SHUTDOWN_TIMEOUT",
    fix: "close the queue on SIGTERM, and raise terminationGracePeriodSeconds above the longest job",
};
