//! The request for a thread's next step. It starts with the whole of the one before, because all of it is in the log.

use std::time::Duration;

use reinsman_protocol::{Briefing, Frame, Prompt, Serving};

use crate::{part::At, state::Head};

pub(crate) fn build(at: At<'_>) -> Prompt {
    let mut prompt = without_messages(at);
    let items = at.thread.told.opening.iter().chain(&at.thread.view.items);
    prompt.messages = items.map(|item| item.message.clone()).collect();
    prompt
}

pub(crate) fn without_messages(at: At<'_>) -> Prompt {
    let agent = &at.thread.agent;
    // Release 0.1 logged no frames.
    let head = at.thread.told.head.clone().unwrap_or_else(|| Head::of(&frame(at)));
    let mut prompt = Prompt::default();
    prompt.system = head.system;
    prompt.tools = head.tools.specs;
    prompt.thread = Some(at.thread.id);
    prompt.effort = agent.model.effort.map(|effort| effort.level);
    prompt.max_output_tokens = agent.harness.reply_tokens.map(u64::from);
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
    at.thread.told.weight() + at.thread.view.weight
}

/// The head that a prompt would have if it started now.
pub(crate) fn frame(at: At<'_>) -> Frame {
    Frame { instructions: instructions(at), tools: at.toolbox().specs.to_vec() }
}

/// The parts' instructions, then the agent's, then each `system.message`.
pub(crate) fn instructions(at: At<'_>) -> Vec<Briefing> {
    let thread = at.thread;
    let ours = thread.parts().filter_map(|part| part.instructions(at));
    let agents = thread.agent.system.clone().map(|text| Briefing { topic: "Your instructions".into(), text });
    let messages = (1..).zip(&thread.system_messages);
    let added =
        messages.map(|(number, text)| Briefing { topic: format!("Message {number}"), text: text.clone() });
    ours.chain(agents).chain(added).filter(|instruction| !instruction.text.trim().is_empty()).collect()
}
