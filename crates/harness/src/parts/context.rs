//! Keeps the view inside the model's window. Nothing is lost: `retrieve_context` reads the log.

mod gauge;
mod shrink;

use reinsman_protocol::{Agent, Edit, Entry, Event, Failure, ModelErrorKind, Purpose, Strategy, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::gauge::Gauge;
pub(super) use self::gauge::{BYTES_PER_TOKEN, window};
use crate::{
    Retrieval, Task,
    builtin::tool_spec,
    decide::Next,
    part::{At, Part},
    prompt,
    state::OpenCall,
};

pub(super) const TOOL: &str = "retrieve_context";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Context {
    gauge: Gauge,
    /// A summary of the messages below a position, which has yet to take their place.
    summary: Option<(u64, Result<String, String>)>,
    /// The user has asked for compaction.
    is_asked: bool,
}

impl Part for Context {
    // The user may ask for compaction under any strategy.
    fn is_on(&self, agent: &Agent) -> bool {
        !agent.harness.kind.is_guest() && (agent.harness.context.strategy != Strategy::Off || self.is_asked)
    }

    fn observe(&mut self, entry: &Entry) {
        self.gauge.observe(entry);
        match &entry.event {
            Event::UserCompact => self.is_asked = true,
            Event::AsideAnswered(aside) if let Purpose::Summary { before } = aside.purpose => {
                self.summary = Some((before, aside.answer.clone()));
            }
            Event::ContextEdited { edit: Edit::Drop { .. } } => (self.summary, self.is_asked) = (None, false),
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => {
                (self.summary, self.is_asked) = (None, false)
            }
            _ => {}
        }
    }

    fn tools(&self, _: At<'_>) -> Vec<ToolSpec> {
        let number = json!({ "type": "integer" });
        let properties = json!({
            "position": number,
            "from": number,
            "to": number,
            "reference": { "type": "string", "description": "The id of a call." },
            "pattern": { "type": "string", "description": "A regular expression: only matching lines are shown." },
            "offset": number,
        });
        let description = "Reads back from this session's full log what was cut from your view: at a position, over a \
                           range of positions, by reference or by pattern.";
        vec![tool_spec(TOOL, description, properties, &[])]
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        (call.tool.name == TOOL).then(|| {
            at.with_input(call, |query| {
                // Small enough that the result is not itself offloaded.
                let max_bytes = (offload_bytes(at) / 2).max(256) as usize;
                let before = at.thread.view.items.last().map_or(0, |reply| reply.position);
                let retrieval =
                    Box::new(Retrieval::new(query, at.thread.id, at.state.undone(), before, max_bytes)?);
                Ok(Next::Wait(vec![Task::Retrieve { call: call.id, retrieval }]))
            })
        })
    }

    fn before_model(&self, at: At<'_>) -> Option<Next> {
        offload(at).or_else(|| self.turn_end(at)).or_else(|| {
            let room = self.room(at);
            (at.thread.view.weight > room).then(|| shrink::to(at, room))?
        })
    }

    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        matches!(failure.kind, ModelErrorKind::TooLong { .. }).then(|| {
            // Whatever the gauge says, the view was too large.
            self.turn_end(at).or_else(|| shrink::to(at, self.room(at).min(at.thread.view.weight * 3 / 4)))
        })?
    }

    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        match &self.summary {
            Some((before, summary)) => {
                Some(shrink::replace(at, *before, summary.as_deref().ok(), self.room(at)))
            }
            None if self.is_asked => shrink::summarise(at, at.state.length),
            None => None,
        }
    }
}

impl Context {
    /// What the view may weigh, beside the system prompt and the tools.
    fn room(&self, at: At<'_>) -> u64 {
        let (limit, overhead) = (self.gauge.limit(at), prompt::weight(at) - at.thread.view.weight);
        limit.saturating_sub(overhead).max(limit / 4)
    }
}

fn offload_bytes(at: At<'_>) -> u64 {
    let tokens = at.config().context.offload_tokens.map_or_else(|| (window(at) / 8).min(12_000), u64::from);
    tokens.saturating_mul(BYTES_PER_TOKEN).max(512)
}

/// A large result is cut before the model first sees it, so the cached prefix never holds it.
fn offload(at: At<'_>) -> Option<Next> {
    let edit = Edit::Shorten { before: at.state.length, keep_bytes: offload_bytes(at), everything: false };
    let mut unseen = at.thread.view.items.iter().rev().take_while(|item| !item.is_reply());
    let is_due =
        at.config().context.strategy == Strategy::Auto && unseen.any(|item| item.edited(&edit).is_some());
    is_due.then(|| at.log([Event::ContextEdited { edit }]))
}
