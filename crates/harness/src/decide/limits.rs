//! The caps that are checked before each model request.

use std::num::NonZeroU64;

use reinsman_protocol::{Cost, Limit};

use crate::part::At;

/// The session's caps hold for all its threads together.
pub(crate) fn reached(at: At<'_>) -> Option<Limit> {
    let state = at.state;
    let turn = &at.state.turn;
    let limits = state.session.agent.harness.limits;
    let hits = |cap: Option<NonZeroU64>, used: u64| cap.is_some_and(|cap| used >= cap.get());
    let checks = [
        (
            Limit::Budget,
            state.session.budget.is_some_and(|budget| budget.is_reached(&state.spend_at(at.now))),
        ),
        (Limit::Turns, hits(limits.turns, turn.replies)),
        (Limit::TotalTokens, hits(limits.total_tokens, turn.used.tokens.total_tokens())),
        (Limit::OutputTokens, hits(limits.output_tokens, turn.used.tokens.output_tokens)),
        (Limit::Cost, limits.cost.is_some_and(|dollars| turn.used.cost >= Cost::from_dollars(dollars))),
    ];
    checks.into_iter().find_map(|(limit, is_reached)| is_reached.then_some(limit))
}

/// Whether other threads' requests will use up the turns, unless one of them fails.
pub(super) fn has_given_out_all_turns(at: At<'_>) -> bool {
    at.state.session.agent.harness.limits.turns.is_some_and(|cap| {
        let under_way = at.state.threads.iter().filter(|thread| thread.request.is_some()).count();
        at.state.turn.replies + under_way as u64 >= cap.get()
    })
}
