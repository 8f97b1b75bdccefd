//! The moments that people most often go back to.

use reinsman_protocol::{Entry, Event, EventId, Undone, text_of};
use reinsman_runtime::SessionHandle;

use crate::Result;

/// A message of the user's, and all that followed until the agent had finished. Later messages may have joined it.
#[derive(Clone, Debug)]
pub struct PastTurn {
    pub prompt: String,
    /// The moment just before the message, with the files as the turn found them.
    pub before: EventId,
    pub after: EventId,
    /// The position of the message.
    pub start: u64,
}

/// The turns that no rewind has undone, oldest first.
pub async fn turns(session: &SessionHandle) -> Result<Vec<PastTurn>> {
    let mut marks = Vec::new();
    let mut rewinds = Vec::new();
    let note = |entry: Entry| {
        rewinds.extend(entry.as_rewind());
        let mark = match entry.event {
            Event::UserMessage { content } => Mark::Prompt(text_of(&content)),
            Event::UserDefineOutcome(outcome) => Mark::Prompt(outcome.description),
            Event::SessionRunning | Event::ThreadRunning(_) => Mark::Start,
            Event::Rewound(_) => Mark::Rewind,
            Event::UserInterrupt { .. } => Mark::End,
            Event::SessionIdle(idle) if !idle.stop_reason.is_pause() => Mark::End,
            _ => Mark::Work,
        };
        marks.push((entry.position, entry.id, mark));
    };
    session.store().scan(session.id(), 0..u64::MAX, note).await?;
    let undone = Undone::as_of(u64::MAX, &rewinds);
    marks.retain(|(position, ..)| !undone.contains(*position));
    let mut turns = Vec::<PastTurn>::new();
    let mut is_open = false;
    let mut is_under_way = false;
    for [(_, before, _), (start, id, mark)] in marks.array_windows() {
        match (mark, turns.last_mut()) {
            (Mark::Prompt(prompt), _) if !(is_open && is_under_way) => {
                turns.push(PastTurn { prompt: prompt.clone(), before: *before, after: *id, start: *start });
                is_open = true;
                is_under_way = true;
            }
            // What is logged around a rewind belongs to no turn.
            (Mark::Rewind, _) => is_open = false,
            (Mark::Prompt(_) | Mark::Work | Mark::End, Some(turn)) if is_open => {
                turn.after = *id;
                is_under_way &= !matches!(mark, Mark::End);
            }
            _ => {}
        }
    }
    Ok(turns)
}

enum Mark {
    Prompt(String),
    Start,
    Rewind,
    Work,
    End,
}
