//! What a thread's model has been told by the harness, and still has in view.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use reinsman_protocol::{Agent, Frame, Notice, Subject, Telling, ToolSpec};
use serde::{Deserialize, Serialize};

use super::Item;
use crate::{
    text::{digest, paragraphs},
    tool_list::ToolList,
};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Told {
    /// `None` until the next frame: at first, and once the prompt has had to change anyway.
    pub head: Option<Head>,
    /// Whether a request has been made under this frame.
    pub is_sent: bool,
    /// The agent has been replaced since the last request, so its prompt may start anew.
    pub has_new_agent: bool,
    /// The briefings that came before the frame's first request. They stand before the conversation.
    pub opening: Vec<Item>,
    /// The digest of each topic's latest text.
    pub instructions: BTreeMap<String, String>,
    pub briefings: BTreeMap<String, String>,
    /// Since the frame.
    added_tools: Vec<ToolSpec>,
    /// Some were added in a way that not every provider has.
    pub has_provider_added_tools: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    pub system: Arc<str>,
    pub tools: ToolList,
}

impl Head {
    pub(crate) fn of(frame: &Frame) -> Self {
        let system = paragraphs(frame.instructions.iter().map(|instruction| instruction.text.as_str()));
        Self { system: system.into(), tools: ToolList::of(&frame.tools) }
    }
}

impl Told {
    pub(super) fn framed(frame: &Frame) -> Self {
        let instructions = frame.instructions.iter().map(|it| (it.topic.clone(), digest(&it.text)));
        Self { head: Some(Head::of(frame)), instructions: instructions.collect(), ..Self::default() }
    }

    /// Takes note of a telling, and returns its message unless that is part of the opening.
    pub(super) fn add(&mut self, position: u64, Telling { about, text }: &Telling) -> Option<Item> {
        let notice = match about {
            Subject::Nudge { .. } => return Some(Item::nudge(position, text.clone())),
            Subject::Briefing { topic, digest } => {
                set(&mut self.briefings, topic, digest);
                Notice::Reminder
            }
            Subject::Instruction { topic, digest } => {
                set(&mut self.instructions, topic, digest);
                Notice::Instruction
            }
            Subject::Tools { tools, is_adding } => {
                self.added_tools.extend_from_slice(tools);
                self.has_provider_added_tools |= is_adding;
                if *is_adding { Notice::Tools(tools.clone()) } else { Notice::Reminder }
            }
        };
        let item = Item::standing(position, text.clone(), notice);
        if self.is_sent {
            return Some(item);
        }
        self.opening.push(item);
        None
    }

    pub(super) fn request_sent(&mut self) {
        self.is_sent = self.head.is_some();
        self.has_new_agent = false;
    }

    pub(super) fn agent_replaced(&mut self, old: &Agent, new: &Agent) {
        self.has_new_agent = true;
        if old.system != new.system || old.harness.kind != new.harness.kind {
            self.head = None;
        }
    }

    /// Those of the frame and those added since, by name.
    pub(crate) fn tools(&self) -> HashMap<&str, &ToolSpec> {
        let framed = self.head.iter().flat_map(|head| &*head.tools.specs);
        framed.chain(&self.added_tools).map(|tool| (tool.name.as_str(), tool)).collect()
    }

    /// Those of `tools` that the model does not know as they are now.
    pub(crate) fn unknown(&self, tools: &[ToolSpec]) -> Vec<ToolSpec> {
        let known = self.tools();
        // Most are the very same, which spares a walk through their schemas.
        let is_known = |tool: &ToolSpec| {
            known.get(tool.name.as_str()).is_some_and(|&told| std::ptr::eq(told, tool) || told == tool)
        };
        tools.iter().filter(|tool| !is_known(tool)).cloned().collect()
    }

    /// Roughly the bytes that a request has before its conversation.
    pub(crate) fn weight(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.system.len() as u64 + head.tools.weight)
            + self.opening.iter().map(|item| item.weight).sum::<u64>()
    }
}

fn set(digests: &mut BTreeMap<String, String>, topic: &str, digest: &Option<String>) {
    match digest {
        Some(digest) => digests.insert(topic.to_owned(), digest.clone()),
        None => digests.remove(topic),
    };
}
