//! Turns what many calls ask at about the same time into messages, and keeps track of the answers that are due.

use std::collections::{BTreeMap, HashMap};

use tidegate_core::Name;
use tokio::sync::oneshot;

use crate::broker::Format;
use crate::celery::command::Command;
use crate::celery::reply::Body;
use crate::{Error, Permit};

pub(super) type AnswerSender = oneshot::Sender<Result<Body, Error>>;

/// One command for one worker.
pub(super) struct Question {
    pub node: Name,
    pub format: Format,
    pub command: Command,
    pub permit: Permit,
    pub answer: AnswerSender,
}

/// A message whose permits are yet to be checked.
pub(super) struct Draft {
    pub command: Command,
    pub format: Format,
    pub ticket: Name,
    pub nodes: Vec<(Name, Permit)>,
}

/// No ticket is used twice, so a late reply can never pass for a fresh one.
#[derive(Default)]
pub(super) struct Tickets {
    issued: u64,
    /// By ticket and node.
    awaited: HashMap<(Name, Name), AnswerSender>,
}

impl Tickets {
    /// A draft for each command, in the order of commands. With `is_direct`, for each command and worker.
    pub fn draft(&mut self, questions: Vec<Question>, is_direct: bool) -> Vec<Draft> {
        self.awaited.retain(|_, answer| !answer.is_closed());
        let mut drafts = BTreeMap::new();
        for Question { node, format, command, permit, answer } in questions {
            // Its call has ended, and the core may want the opposite by now.
            if answer.is_closed() {
                continue;
            }
            let key = (command.clone(), format, is_direct.then(|| node.clone()));
            let draft = drafts.entry(key).or_insert_with(|| {
                self.issued += 1;
                Draft { command, format, ticket: self.issued.to_string().into(), nodes: Vec::new() }
            });
            self.awaited.insert((draft.ticket.clone(), node.clone()), answer);
            draft.nodes.push((node, permit));
        }
        drafts.into_values().collect()
    }

    /// Fails the questions whose permit has lapsed, and returns the nodes of the others.
    pub fn reject_unpermitted(&mut self, draft: &Draft) -> Vec<Name> {
        let mut permitted = Vec::new();
        for (node, permit) in &draft.nodes {
            if permit.is_valid() {
                permitted.push(node.clone());
            } else if let Some(answer) = self.take_sender(draft.ticket.clone(), node.clone()) {
                let _ = answer.send(Err(Error::NotPermitted));
            }
        }
        permitted
    }

    pub fn take_sender(&mut self, ticket: Name, node: Name) -> Option<AnswerSender> {
        self.awaited.remove(&(ticket, node))
    }

    /// Gives up on all answers that are due.
    pub fn drain(&mut self) -> impl Iterator<Item = AnswerSender> {
        self.awaited.drain().map(|(_, answer)| answer)
    }
}
