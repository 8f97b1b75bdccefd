//! A prompt's messages as turns, with each notice where its vendor wants it.
//!
//! A turn is written from its own messages alone, so it stays as it is once a reply has followed it.

use std::sync::Arc;

use reinsman_protocol::{Body, Message, Notice, Prompt, text_of};
use serde_json::Value;

use super::{Target, push, push_raw, separate, to_bytes};

/// The model's turn between results and a user's message, where those may not meet.
pub(super) const AFTER_RESULTS: &str = "I have the results.";
/// The user's turn, where there must be one and the user has said nothing.
pub(super) const NO_MESSAGE: &str = "(no new message)";

pub(super) struct Encoded<'a>(Vec<Written<'a>>);

/// A message as JSON values with commas between.
pub(super) struct Written<'a> {
    pub(super) side: Side,
    pub(super) bytes: Arc<[u8]>,
    message: &'a Message,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    User,
    Results,
    Assistant,
    /// A notice that may quote files and models.
    Reminder,
    /// A notice with the authority of the system prompt.
    Instruction,
}

/// All that one side says before the other speaks.
pub(super) struct Turn<'a> {
    pub(super) messages: &'a [Written<'a>],
    /// Whether this request ends with it, or the last one did. Both get a cache point, because a provider looks
    /// back only some twenty blocks for an earlier one.
    pub(super) is_recent: bool,
}

impl<'a> Encoded<'a> {
    /// Encodes each message once, however many requests carry it.
    pub(super) fn new(prompt: &'a Prompt, target: &Target, values: impl Fn(&Message) -> Vec<Value>) -> Self {
        Self::with(prompt, |message| target.encoded(message, || values(message)))
    }

    /// Leaves out the messages of which this model may see nothing.
    pub(super) fn with(prompt: &'a Prompt, mut encode: impl FnMut(&Message) -> Arc<[u8]>) -> Self {
        let messages = prompt.messages.iter().map(|message| {
            let side = match (&message.body, &message.notice) {
                (Body::Results(_), _) => Side::Results,
                (Body::Assistant(_), _) => Side::Assistant,
                (Body::User(_), None) => Side::User,
                (Body::User(_), Some(Notice::Instruction | Notice::Tools(_))) => Side::Instruction,
                (Body::User(_), Some(_)) => Side::Reminder,
            };
            Written { side, bytes: encode(message), message }
        });
        Self(messages.filter(|message| !message.bytes.is_empty()).collect())
    }

    /// Starts a request with the fields of `head`, and opens the list `field` with room for the messages.
    pub(super) fn open(&self, head: &Value, field: &str) -> Vec<u8> {
        let mut out = to_bytes(head);
        out.reserve_exact(self.0.iter().map(|message| message.bytes.len() + 80).sum::<usize>() + 256);
        out.pop();
        separate(&mut out);
        out.extend_from_slice(format!("\"{field}\":[").as_bytes());
        out
    }

    pub(super) fn turns(&self) -> impl Iterator<Item = Turn<'_>> {
        let turns = || self.0.chunk_by(|a, b| (a.side == Side::Assistant) == (b.side == Side::Assistant));
        let count = turns().count();
        turns().enumerate().map(move |(index, messages)| Turn { messages, is_recent: index + 3 >= count })
    }

    /// Writes the turns as lists of blocks, and ends the request.
    pub(super) fn close_as_blocks(&self, out: &mut Vec<u8>, form: &Form) {
        for turn in self.turns() {
            if turn.is_reply() {
                form.open(out, "assistant", turn.messages);
                out.extend_from_slice(b"]}");
            } else {
                form.write_user_side(out, &turn);
            }
        }
        out.extend_from_slice(b"]}");
    }
}

impl<'a> Turn<'a> {
    pub(super) fn is_reply(&self) -> bool {
        self.messages[0].side == Side::Assistant
    }

    /// Its results, the notices that directly follow them, and the rest.
    pub(super) fn split(&self) -> [&'a [Written<'a>]; 3] {
        let count = self.messages.iter().take_while(|message| message.side == Side::Results).count();
        let (results, rest) = self.messages.split_at(count);
        let notices = rest.iter().take_while(|message| count > 0 && message.side != Side::User).count();
        [results, &rest[..notices], &rest[notices..]]
    }
}

/// How a wire that has lists of blocks writes turns.
pub(super) struct Form {
    /// What it calls the role `assistant`.
    pub(super) assistant: &'static str,
    /// The field that holds a turn's blocks.
    pub(super) blocks: &'static str,
    pub(super) text: fn(&str) -> Value,
    pub(super) notices: Notices,
    /// Adds a cache point after the last block.
    pub(super) mark: Option<fn(&mut Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Notices {
    /// Every notice is a text in the user's turn.
    AsText,
    /// The same, but instructions have a turn of their own, which must come between the user's and the model's.
    AsSystemTurn,
    /// No text may stand beside a result, so a notice that follows one is added to its text.
    InResults,
}

impl Form {
    fn write_user_side(&self, out: &mut Vec<u8>, turn: &Turn) {
        let is_system =
            |message: &&Written| self.notices == Notices::AsSystemTurn && message.side == Side::Instruction;
        match turn.split() {
            [results @ [_, ..], notices, rest] if self.notices == Notices::InResults => {
                self.open(out, "user", results);
                extend_last_text(out, notices);
                if !rest.is_empty() {
                    out.extend_from_slice(b"]}");
                    self.open(out, "assistant", []);
                    push(out, &(self.text)(AFTER_RESULTS));
                    out.extend_from_slice(b"]}");
                    self.open(out, "user", rest);
                }
            }
            _ => self.open(out, "user", turn.messages.iter().filter(|message| !is_system(message))),
        }
        if out.ends_with(b"[") {
            push(out, &(self.text)(NO_MESSAGE));
        }
        if let Some(mark) = self.mark.filter(|_| turn.is_recent) {
            mark(out);
        }
        out.extend_from_slice(b"]}");
        if turn.messages.iter().any(|message| is_system(&message)) {
            self.open(out, "system", turn.messages.iter().filter(is_system));
            out.extend_from_slice(b"]}");
        }
    }

    /// Starts a turn, and leaves its list of blocks open.
    fn open<'a>(&self, out: &mut Vec<u8>, role: &str, messages: impl IntoIterator<Item = &'a Written<'a>>) {
        let role = if role == "assistant" { self.assistant } else { role };
        separate(out);
        for piece in [r#"{"role":""#, role, r#"",""#, self.blocks, r#"":["#] {
            out.extend_from_slice(piece.as_bytes());
        }
        messages.into_iter().for_each(|message| push_raw(out, &message.bytes));
    }
}

/// Adds the notices' words to the string that `out` ends in, but for closing brackets.
pub(super) fn extend_last_text(out: &mut Vec<u8>, notices: &[Written]) {
    for notice in notices {
        let Body::User(blocks) = &notice.message.body else { continue };
        let Some(end) = out.iter().rposition(|byte| *byte == b'"') else { return };
        let quoted = to_bytes(&format!("\n\n{}", text_of(blocks)).into());
        out.splice(end..=end, quoted[1..].iter().copied());
    }
}

/// Adds a field to the innermost object that `out` ends in, which must end in a string.
pub(super) fn extend_last_object(out: &mut Vec<u8>, field: &str) {
    if let Some(end) = out.iter().rposition(|byte| *byte == b'"') {
        let after = end + 1;
        out.splice(after..after, b",".iter().chain(field.as_bytes()).copied());
    }
}
