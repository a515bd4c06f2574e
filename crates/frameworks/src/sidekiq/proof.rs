//! When a heartbeat's count of jobs is final.
//!
//! A heartbeat counts its jobs first, and only then takes a signal and says whether it is quiet. So the one that takes
//! our signal, or that is the first to say `quiet`, may have missed a job. The next one has not. Waiting for it also shows
//! that the process is alive: the last heartbeat of one that was killed stays for a minute, and may say `quiet` too.

use std::collections::HashMap;

use super::process::Process;

/// Of the processes of one container, by their identity.
#[derive(Default)]
pub struct Proofs(HashMap<String, Stage>);

#[derive(Clone, PartialEq)]
enum Stage {
    /// Our signal is in its list, as far as we know.
    Signalled,
    /// By this heartbeat it had taken the signal or gone quiet. That heartbeat may have missed a job.
    Told(String),
    /// It was quiet in a later heartbeat, so its count is final.
    Stopped,
}

impl Proofs {
    pub fn observe(&mut self, processes: &[Process]) {
        let mut before = std::mem::take(&mut self.0);
        for process in processes {
            let told = || Stage::Told(process.beat.clone());
            let stage = match before.remove(&process.identity) {
                Some(Stage::Stopped) if process.is_quiet => Stage::Stopped,
                Some(Stage::Told(beat)) if process.is_quiet && beat != process.beat => Stage::Stopped,
                Some(Stage::Told(beat)) if beat == process.beat => Stage::Told(beat),
                _ if process.is_quiet => told(),
                Some(Stage::Signalled) if process.has_signal_waiting => Stage::Signalled,
                Some(Stage::Signalled) => told(),
                // If it was told and is not quiet a heartbeat later, the signal was lost, as in a failover.
                Some(Stage::Told(_) | Stage::Stopped) | None => continue,
            };
            self.0.insert(process.identity.clone(), stage);
        }
    }

    pub fn needs_a_signal(&self, process: &Process) -> bool {
        !self.0.contains_key(&process.identity)
    }

    pub fn note_signal(&mut self, identity: &str) {
        self.0.insert(identity.into(), Stage::Signalled);
    }

    /// It starts no job, and its count has all that it runs.
    pub fn has_stopped(&self, process: &Process) -> bool {
        self.0.get(&process.identity) == Some(&Stage::Stopped)
    }
}

#[cfg(test)]
mod tests {
    use super::super::process::Info;
    use super::*;

    /// Shows each heartbeat as (beat, quiet, a signal waits), and signals when that is called for, as a fence does.
    /// Returns whether it counted as stopped after each, and the number of signals.
    fn fence(beats: &[(u32, bool, bool)]) -> (Vec<bool>, u32) {
        let (mut proofs, mut signals) = (Proofs::default(), 0);
        let stopped = beats.iter().map(|&(beat, is_quiet, has_signal_waiting)| {
            let info = Info { queues: Vec::new(), concurrency: 1, embedded: false };
            let (identity, beat) = ("pod:1:a".into(), beat.to_string());
            let process = Process { identity, beat, is_quiet, busy: 0, has_signal_waiting, info };
            proofs.observe(std::slice::from_ref(&process));
            if proofs.needs_a_signal(&process) {
                proofs.note_signal(&process.identity);
                signals += 1;
            }
            proofs.has_stopped(&process)
        });
        (stopped.collect(), signals)
    }

    #[test]
    fn the_heartbeat_after_the_one_that_took_the_signal_is_final() {
        let beats = [(1, false, false), (1, false, true), (2, false, false), (2, false, false), (3, true, false)];
        assert_eq!(fence(&beats), (vec![false, false, false, false, true], 1));
    }

    #[test]
    fn somebody_elses_quiet_takes_two_heartbeats_which_a_dead_process_never_has() {
        assert_eq!(fence(&[(1, true, false), (1, true, false), (2, true, false)]), (vec![false, false, true], 0));
        assert_eq!(fence(&[(1, false, false), (2, true, true), (2, true, true)]).0, [false; 3]);
    }

    #[test]
    fn a_signal_that_was_lost_is_sent_again() {
        let beats = [(1, false, false), (1, false, false), (2, false, false), (3, false, false), (4, true, false)];
        assert_eq!(fence(&beats), (vec![false, false, false, false, true], 2));
    }
}
