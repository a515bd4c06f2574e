use crate::SigtermAdvice;

pub const AT_SIGTERM: SigtermAdvice = SigtermAdvice {
    text: "Dramatiq finishes its running messages after SIGTERM, for up to ten minutes, and those of a worker that is \
           killed stay taken until another's maintenance finds them",
    fix: "raise terminationGracePeriodSeconds and --worker-shutdown-timeout above the longest message",
};
