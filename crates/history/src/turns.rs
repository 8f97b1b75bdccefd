//! The moments that people most often go back to.

use reinsman_protocol::{Entry, Event, EventId, Undone, text_of};
use reinsman_runtime::{Bound, SessionHandle, TurnBounds};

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
        let is_start = matches!(entry.event, Event::SessionRunning | Event::ThreadRunning(_));
        let bound = Bound::of(&entry);
        let prompt = match entry.event {
            Event::UserMessage { content, .. } => text_of(&content),
            Event::UserDefineOutcome(outcome) => outcome.description,
            _ => String::new(),
        };
        marks.push(Mark { position: entry.position, id: entry.id, bound, prompt, is_start });
    };
    session.store().scan(session.id(), 0..u64::MAX, note).await?;
    let undone = Undone::as_of(u64::MAX, &rewinds);
    marks.retain(|mark| !undone.contains(mark.position));
    let mut turns = Vec::<PastTurn>::new();
    let mut bounds = TurnBounds::default();
    for [before, mark] in marks.array_windows() {
        if bounds.begins_turn(mark.bound) {
            let prompt = mark.prompt.clone();
            turns.push(PastTurn { prompt, before: before.id, after: mark.id, start: mark.position });
        } else if let Some(turn) = turns.last_mut()
            // What is logged around a rewind belongs to no turn.
            && bounds != TurnBounds::NoTurn
            && !mark.is_start
        {
            turn.after = mark.id;
        }
    }
    Ok(turns)
}

struct Mark {
    position: u64,
    id: EventId,
    bound: Bound,
    prompt: String,
    /// It is one of the changes of status that come before a message.
    is_start: bool,
}
