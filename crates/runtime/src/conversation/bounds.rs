//! Where turns begin and end in a log.

use reinsman_protocol::{Entry, Event, OwnMessage};

/// What an entry is to the turn around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Prompt,
    Reminder,
    End,
    Rewind,
    Within,
}

impl Bound {
    pub fn of(entry: &Entry) -> Self {
        match &entry.event {
            Event::UserMessage { raw: Some(OwnMessage::Reminder), .. } => Self::Reminder,
            event if event.starts_turn() => Self::Prompt,
            Event::UserInterrupt { session_thread_id } => match session_thread_id {
                Some(named) if *named != entry.thread_id => Self::Within,
                _ => Self::End,
            },
            Event::SessionIdle(idle) if !idle.stop_reason.is_pause() => Self::End,
            Event::Rewound(_) => Self::Rewind,
            _ => Self::Within,
        }
    }
}

/// How far the latest turn is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TurnBounds {
    #[default]
    NoTurn,
    UnderWay,
    Ended,
}

impl TurnBounds {
    /// Takes in the next entry, and says whether it begins a turn. A message that comes while the model works joins
    /// its turn, and a reminder takes up the turn before it.
    pub fn begins_turn(&mut self, bound: Bound) -> bool {
        let begins = matches!(
            (*self, bound),
            (Self::NoTurn, Bound::Prompt | Bound::Reminder) | (Self::Ended, Bound::Prompt)
        );
        *self = match (*self, bound) {
            (_, Bound::Prompt | Bound::Reminder) => Self::UnderWay,
            (_, Bound::Rewind) => Self::NoTurn,
            (Self::UnderWay, Bound::End) => Self::Ended,
            (same, Bound::End | Bound::Within) => same,
        };
        begins
    }
}
