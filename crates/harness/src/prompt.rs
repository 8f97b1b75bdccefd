//! The request for a thread's next step. Its prefix is the same bytes as that of the step before.

use std::time::Duration;

use reinsman_protocol::{Prompt, Serving};

use crate::part::At;

pub(crate) fn build(at: At<'_>) -> Prompt {
    let mut prompt = frame(at);
    prompt.messages = at.thread.view.messages();
    prompt
}

/// All but the messages.
pub(crate) fn frame(at: At<'_>) -> Prompt {
    let agent = &at.thread.agent;
    let mut prompt = Prompt::default();
    prompt.system = system(at).into();
    prompt.tools = at.toolbox().specs.clone();
    prompt.reminder = reminder(at);
    prompt.effort = agent.model.effort.map(|effort| effort.level);
    prompt.serving = Serving {
        // A fallback or a subagent may have a model that cannot hurry.
        speed: agent.model.serving.speed.filter(|_| at.facts().has_fast_mode),
        inference_geo: at.state.session.agent.model.serving.inference_geo,
    };
    prompt.stall = Some(Duration::from_millis(agent.harness.retry.stall_ms.get().into()));
    prompt
}

/// Roughly the bytes of the request, without building it.
pub(crate) fn weight(at: At<'_>) -> u64 {
    let texts = system(at).len() + reminder(at).map_or(0, |text| text.len());
    texts as u64 + at.toolbox().weight + at.thread.view.weight
}

pub(crate) fn system(at: At<'_>) -> String {
    let thread = at.thread;
    let ours = thread.parts().filter_map(|part| part.instructions(at));
    paragraphs(ours.chain(thread.agent.system.clone()).chain(thread.system_messages.iter().cloned()))
}

fn reminder(at: At<'_>) -> Option<String> {
    let briefings = at.thread.parts().flat_map(|part| part.briefings(at));
    let briefings = briefings.map(|briefing| format!("{}:\n{}", briefing.topic, briefing.text));
    let text = paragraphs(briefings.chain(at.thread.parts().filter_map(|part| part.reminder(at))));
    (!text.is_empty()).then(|| format!("<system-reminder>\n{text}\n</system-reminder>"))
}

pub(crate) fn paragraphs(texts: impl Iterator<Item = String>) -> String {
    texts.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}
