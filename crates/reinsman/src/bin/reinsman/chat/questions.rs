//! What the user is asked in the chat: to approve a call, to answer the model, or to accept a plan.

use std::{collections::HashSet, convert::Infallible, future::pending};

use reinsman::{Approval, Subject, Tool, internal};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};

use super::always;
use crate::{
    calls,
    terminal::{self, Tone, clipped, is_no, is_yes, say},
};

/// The tool with which the model asks the user something, and the questions that it has been given.
pub(crate) struct AskUser {
    pub tool: Tool,
    asked: mpsc::UnboundedReceiver<Question>,
}

pub(super) enum Question {
    Approval(Approval),
    OfModel(Asked, oneshot::Sender<String>),
    Plan,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Asked {
    /// One question, in a sentence or two.
    question: String,
    /// Answers to choose from, the one that you advise first. The user may also write their own.
    #[serde(default)]
    options: Vec<String>,
}

/// What is left for the chat to do about an answer.
pub(super) enum Answered {
    Done,
    PlanAccepted,
    /// The answer is a message for the model.
    Message,
}

impl AskUser {
    pub(crate) fn new() -> Self {
        let about = "Asks the user a question, and waits for the answer. Use it for a choice that is theirs to make \
                     and that changes what you do, and not for what you can find out yourself.";
        let (questions, asked) = mpsc::unbounded_channel();
        let tool = Tool::new("ask_user", about, move |asked: Asked| {
            let (answer, answered) = oneshot::channel();
            questions.send(Question::OfModel(asked, answer)).ok();
            async {
                match answered.await {
                    Ok(answer) => Ok::<_, Infallible>(answer),
                    // This terminal has left, and the question waits for whoever comes.
                    Err(_) => pending().await,
                }
            }
        });
        Self { tool: internal::question(tool), asked }
    }

    /// It is safe to cancel.
    pub(super) async fn next(&mut self) -> Option<Question> {
        self.asked.recv().await
    }

    /// The words of a question that has come, which is left for others to answer.
    pub(crate) fn pass_on(&mut self) -> Option<String> {
        match self.asked.try_recv() {
            Ok(Question::OfModel(asked, _)) => Some(asked.question),
            _ => None,
        }
    }
}

/// Whether the user has said "always" to this kind of call.
pub(super) fn is_always_allowed(approval: &Approval, always: &HashSet<String>) -> bool {
    let Subject::Call { call, .. } = approval.subject() else { return false };
    always::kinds(call).iter().all(|kind| always.contains(kind))
}

impl Question {
    /// Whether someone else has answered it, or the turn was interrupted.
    pub(super) fn is_over(&self) -> bool {
        match self {
            Self::Approval(approval) => approval.is_settled(),
            Self::OfModel(_, answer) => answer.is_closed(),
            Self::Plan => false,
        }
    }

    /// Writes all of it, above the input line.
    pub(super) fn put(&self) {
        let asked = match self {
            Self::Approval(approval) => match approval.subject() {
                Subject::Call { call, reason, .. } => {
                    say(Tone::Wary, &format!("{}: {reason}", calls::name(call)));
                    for (tone, text) in calls::in_full(call) {
                        text.lines().for_each(|line| say(tone, &format!("  {line}")));
                    }
                    let kinds = Vec::from_iter(always::kinds(call).iter().map(|kind| clipped(kind, 50)));
                    terminal::hint(&format!("Always would allow {} in this chat.", kinds.join(", ")));
                    "Run it? [y/N, a for always, or say why not]".into()
                }
                Subject::Host(host) => format!("Let the agent reach {host}? [y/N]"),
                other => format!("Allow {other:?}? [y/N]"),
            },
            Self::OfModel(Asked { question, options }, _) => {
                say(Tone::Strong, question);
                options
                    .iter()
                    .zip(1..)
                    .for_each(|(option, number)| terminal::note(format!("  {number}. {option}")));
                if options.is_empty() { "Your answer?" } else { "Your answer? [a number, or your own words]" }
                    .into()
            }
            Self::Plan => "Accept this plan? [y/N, or say what to change]".into(),
        };
        say(Tone::Wary, &asked);
    }

    pub(super) fn answer(self, text: &str, always: &mut HashSet<String>) -> Answered {
        match self {
            Self::Approval(approval) => match approval.subject() {
                _ if is_yes(text) => approval.allow(),
                _ if is_no(text) => approval.deny("no."),
                subject if ["a", "always"].contains(&text.to_lowercase().as_str()) => {
                    if let Subject::Call { call, .. } = subject {
                        always.extend(always::kinds(call));
                    }
                    approval.allow();
                }
                Subject::Call { .. } => approval.deny(text),
                // The model is not told why a host was refused.
                _ => return Answered::Message,
            },
            Self::OfModel(Asked { options, .. }, answer) => {
                let chosen = text.parse().ok().and_then(|number: usize| options.get(number.checked_sub(1)?));
                if answer.send(chosen.map_or(text, String::as_str).to_owned()).is_err() {
                    return Answered::Message;
                }
            }
            Self::Plan if is_yes(text) => return Answered::PlanAccepted,
            Self::Plan if is_no(text) => {}
            Self::Plan => return Answered::Message,
        }
        Answered::Done
    }
}
