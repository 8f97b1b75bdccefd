//! Brings a model up to date before a request, by adding to its prompt and never by changing it.
//!
//! Providers tie their caches, and their models' reasoning, to all that came earlier in a prompt.

use std::collections::BTreeMap;

use reinsman_protocol::{Briefing, Event, Fault, Nudge, Subject, Telling, ToolSpec};

use crate::{decide::Next, part::At, parts::lazy_tools, prompt, text::digest};

/// Whether a loop can add tools to a prompt that has been sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewTools {
    AreAdded,
    NeedFrame,
}

/// The events that tell the model what has changed since it was last told; `None` if nothing has.
pub(crate) fn changes(at: At<'_>, new_tools: NewTools) -> Option<Next> {
    let told = &at.thread.told;
    let tools = told.unknown(&at.toolbox().specs);
    let instructions = differences(prompt::instructions(at), &told.instructions);
    if needs_frame(at, &tools, new_tools) || (!told.is_sent && !instructions.is_empty()) {
        return Some(at.log([Event::PromptFramed(Box::new(prompt::frame(at)))]));
    }
    let briefings = at.thread.parts().flat_map(|part| part.briefings(at)).collect();
    let mut events = Vec::from_iter(differences(briefings, &told.briefings).into_iter().map(briefing));
    events.extend(instructions.into_iter().map(instruction));
    events.extend((!tools.is_empty()).then(|| added_tools(at, tools)));
    events.extend(new_warnings(at));
    (!events.is_empty()).then(|| at.log(events))
}

/// Says something once. The model then owes a reply.
pub(crate) fn nudge(cause: Nudge, text: &str) -> Event {
    telling(Subject::Nudge { cause }, text)
}

/// The first of some lines, and how many more there are.
pub(crate) fn first_few(lines: &[String]) -> Vec<String> {
    const FEW: usize = 10;
    let more = (lines.len() > FEW).then(|| format!("and {} more like these", lines.len() - FEW));
    lines.iter().take(FEW).cloned().chain(more).collect()
}

fn new_warnings(at: At<'_>) -> Vec<Event> {
    let warnings = at.thread.parts().flat_map(|part| part.warnings(at));
    let new = warnings.map(Fault::harness).filter(|fault| !at.state.warned.contains(&digest(&fault.message)));
    new.map(Fault::into_warning).collect()
}

/// Whether the prompt has to start anew, given the tools that the model does not know as they are now.
fn needs_frame(at: At<'_>, unknown: &[ToolSpec], new_tools: NewTools) -> bool {
    let told = &at.thread.told;
    let toolbox = at.toolbox();
    if told.head.is_none() || (told.has_provider_added_tools && !at.facts().adds_tools) {
        return true;
    }
    // A tool that is gone can stay listed, since a call to it gets an error. So a server's outage costs no cache.
    let has_stale_tools = || told.tools().keys().any(|name| toolbox.find(name).is_none());
    if !told.is_sent || told.has_new_agent || new_tools == NewTools::NeedFrame {
        return !unknown.is_empty() || has_stale_tools();
    }
    let can_be_added = |tool: &ToolSpec| {
        !told.tools().contains_key(tool.name.as_str())
            && (at.facts().adds_tools || lazy_tools::can_dispatch(at, &tool.name))
    };
    !unknown.iter().all(can_be_added)
}

enum Difference {
    New(Briefing),
    Changed(Briefing),
    Gone { topic: String },
}

fn differences(mut wanted: Vec<Briefing>, known: &BTreeMap<String, String>) -> Vec<Difference> {
    // Two texts under one topic would replace each other for ever.
    let mut topics = std::collections::HashSet::new();
    wanted.retain(|briefing| topics.insert(briefing.topic.clone()));
    let gone = known.keys().filter(|topic| !topics.contains(*topic));
    let gone = gone.map(|topic| Difference::Gone { topic: topic.clone() });
    let present = wanted.into_iter().filter_map(|briefing| match known.get(&briefing.topic) {
        None => Some(Difference::New(briefing)),
        Some(known) => (*known != digest(&briefing.text)).then_some(Difference::Changed(briefing)),
    });
    gone.chain(present).collect()
}

impl Difference {
    /// The topic, its digest, and the words for the model.
    fn told(self, introduce: impl FnOnce(&Briefing) -> String) -> (String, Option<String>, String) {
        match self {
            Self::New(new) => (new.topic.clone(), Some(digest(&new.text)), introduce(&new)),
            Self::Changed(Briefing { topic, text }) => {
                let words = format!("{topic}, in place of what you were told before:\n{text}");
                (topic, Some(digest(&text)), words)
            }
            Self::Gone { topic } => {
                let words = format!("{topic}: what you were told before no longer applies.");
                (topic, None, words)
            }
        }
    }
}

fn briefing(difference: Difference) -> Event {
    let (topic, digest, words) = difference.told(|new| format!("{}:\n{}", new.topic, new.text));
    telling(Subject::Briefing { topic, digest }, &words)
}

fn instruction(difference: Difference) -> Event {
    let (topic, digest, words) = difference.told(|new| new.text.clone());
    telling(Subject::Instruction { topic, digest }, &words)
}

fn added_tools(at: At<'_>, tools: Vec<ToolSpec>) -> Event {
    let is_adding = at.facts().adds_tools;
    let words = match is_adding {
        true => {
            format!("New tools: {}.", Vec::from_iter(tools.iter().map(|tool| tool.name.as_str())).join(", "))
        }
        false => lazy_tools::describe(&tools),
    };
    telling(Subject::Tools { tools, is_adding }, &words)
}

fn telling(about: Subject, words: &str) -> Event {
    // The words may quote a file, which must not be able to close the tag.
    let words = words.replace("</system-reminder", "<\\/system-reminder");
    Event::ModelTold(Box::new(Telling {
        about,
        text: format!("<system-reminder>\n{words}\n</system-reminder>"),
    }))
}
