//! Keeps the view inside the model's window. Nothing is lost: `retrieve_context` reads the log.

mod gauge;
mod shrink;

use reinsman_protocol::{
    Agent, Edit, Entry, Event, Failure, Fault, ModelErrorKind, Purpose, Strategy, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) use self::gauge::{BYTES_PER_TOKEN, window};
use self::{gauge::Gauge, shrink::Capacity};
use crate::{
    Retrieval, Task,
    decide::Next,
    part::{At, Part},
    prompt,
    state::OpenCall,
    toolbox::tool_spec,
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
        agent.harness.context.strategy != Strategy::Off || self.is_asked
    }

    fn observe(&mut self, entry: &Entry) {
        self.gauge.observe(entry);
        match &entry.event {
            Event::UserCompact => self.is_asked = true,
            Event::AsideAnswered(aside) if let Purpose::Summary { before } = aside.purpose => {
                self.summary = Some((before, aside.answer.clone()));
            }
            Event::ContextEdited { edit } if edit.drops_messages() => {
                (self.summary, self.is_asked) = (None, false)
            }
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
                    Box::new(Retrieval::new(query, at.thread, at.state.undone(), before, max_bytes)?);
                Ok(Next::Wait(vec![Task::Retrieve { call: call.id, retrieval }]))
            })
        })
    }

    fn before_model(&self, at: At<'_>) -> Option<Next> {
        let make_room = || match self.room_if_outgrown(at) {
            Some(capacity) => shrink::to(at, capacity),
            None => shrink::condense(at, self.worth_condensing(at)?),
        };
        self.warn_of_cutting(at).or_else(|| offload(at)).or_else(|| self.turn_end(at)).or_else(make_room)
    }

    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        let may_be_too_long =
            matches!(failure.kind, ModelErrorKind::TooLong { .. }) || self.gauge.is_suspicious();
        may_be_too_long.then(|| {
            // Whatever the gauge says, the view was too large.
            let mut capacity = self.capacity(at);
            capacity.bytes = capacity.bytes.min(at.thread.view.weight * 3 / 4);
            self.turn_end(at).or_else(|| shrink::to(at, capacity))
        })?
    }

    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        match &self.summary {
            Some((before, summary)) => {
                let is_forced =
                    self.is_asked || self.gauge.was_refused() || self.room_if_outgrown(at).is_some();
                Some(shrink::replace(at, *before, summary, self.capacity(at), is_forced))
            }
            None if self.is_asked => shrink::summarise(at, at.state.length),
            None => None,
        }
    }
}

impl Context {
    /// What the view may weigh, beside the system prompt and the tools.
    fn capacity(&self, at: At<'_>) -> Capacity {
        let beside_head = |limit: u64| limit.saturating_sub(at.thread.told.weight()).max(limit / 4);
        let usual = beside_head(self.gauge.limit(at, at.config().context.compact_at));
        let task = at.thread.view.task_weight();
        // Until the provider says so, only a guess says that the user's words do not fit, unless none could.
        let may_cut_task = self.gauge.was_refused() || task > self.gauge.most_bytes(at);
        if may_cut_task {
            return Capacity { bytes: usual, task, may_cut_task };
        }
        let beside_task = beside_head(self.gauge.limit(at, 1.0)).saturating_sub(task);
        Capacity { bytes: usual.max(task + beside_task / 2), task, may_cut_task }
    }

    fn room_if_outgrown(&self, at: At<'_>) -> Option<Capacity> {
        // Weighing the task means a walk through the view, which most steps can do without.
        let may_be = prompt::weight(at) > self.gauge.limit(at, at.config().context.compact_at);
        may_be.then(|| self.capacity(at)).filter(|capacity| at.thread.view.weight > capacity.bytes)
    }

    /// The weight past which it is cheaper to summarise the agent's own work than to carry it, if that has more.
    fn worth_condensing(&self, at: At<'_>) -> Option<u64> {
        let context = at.config().context;
        let view = &at.thread.view;
        let limit = self.gauge.bytes_of(context.condense_tokens.get());
        (context.strategy == Strategy::Auto && view.weight - view.users_weight > limit).then_some(limit)
    }

    fn warn_of_cutting(&self, at: At<'_>) -> Option<Next> {
        let model = at.model();
        let tokens = self.gauge.untold_cutting()?;
        let message = format!(
            "{model} counted no more tokens in a longer prompt, so its server seems to cut prompts at about \
             {tokens}. They will be kept below that; give the server a larger window if you can"
        );
        Some(at.log([Fault::model(message).into_warning()]))
    }
}

fn offload_bytes(at: At<'_>) -> u64 {
    let tokens = at.config().context.offload_tokens.map_or_else(|| (window(at) / 8).min(12_000), u64::from);
    tokens.saturating_mul(BYTES_PER_TOKEN).max(512)
}

/// The most of a new result that the model is shown, if there is a limit.
pub(crate) fn shown_bytes(at: At<'_>) -> Option<u64> {
    (at.config().context.strategy == Strategy::Auto).then(|| offload_bytes(at))
}

/// A large result is cut before the model first sees it, so the cached prefix never holds it.
fn offload(at: At<'_>) -> Option<Next> {
    let edit = Edit::Shorten { before: at.state.length, keep_bytes: shown_bytes(at)?, everything: false };
    at.thread.view.news_is_changed_by(&edit).then(|| at.log([Event::ContextEdited { edit }]))
}
