//! Reads JSON as servers really send it.

use std::{fmt::Write, ops::RangeInclusive};

use serde_json::Value;

/// Under the 128 levels that `serde_json` reads, and well over what a call's arguments may have.
const MAX_DEPTH: usize = 100;
const HIGH: RangeInclusive<u16> = 0xD800..=0xDBFF;
const LOW: RangeInclusive<u16> = 0xDC00..=0xDFFF;

/// Parses a whole document. What is not valid Unicode becomes U+FFFD.
pub(crate) fn parse(bytes: &[u8]) -> Option<Value> {
    Reader::default().parse(bytes)
}

/// Parses documents one after another.
#[derive(Default)]
pub(crate) struct Reader {
    /// Whether a string may go on in the next document.
    streaming: bool,
    /// The first half of a surrogate pair that ended a string.
    carried: Option<u16>,
}

impl Reader {
    /// For the events of a stream, which a server may cut between the halves of a surrogate pair.
    pub(crate) fn streaming() -> Self {
        Self { streaming: true, carried: None }
    }

    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Option<Value> {
        serde_json::from_slice(bytes)
            .or_else(|_| serde_json::from_str(&self.mend(&String::from_utf8_lossy(bytes))))
            .ok()
    }

    /// Replaces lone surrogates, and puts `null` for whatever lies too deep to parse.
    fn mend(&mut self, mut rest: &str) -> String {
        let mut out = String::with_capacity(rest.len());
        let mut depth = 0_usize;
        let mut quoted = false;
        while let Some(next) = rest.chars().next() {
            let kept = out.len();
            let shown = depth <= MAX_DEPTH;
            let mut length = next.len_utf8();
            match next {
                '\\' => length = self.escape(rest, &mut out),
                '[' | '{' if !quoted && depth == MAX_DEPTH => out.push_str("null"),
                _ => out.push(next),
            }
            match next {
                '"' => quoted = !quoted,
                '[' | '{' if !quoted => depth += 1,
                ']' | '}' if !quoted => depth = depth.saturating_sub(1),
                _ => {}
            }
            if !shown {
                out.truncate(kept);
            }
            rest = &rest[length..];
        }
        out
    }

    /// Copies or mends the escape that starts `text`, and returns its length.
    fn escape(&mut self, text: &str, out: &mut String) -> usize {
        let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let length = match unit(0) {
            Some(high) if HIGH.contains(&high) && unit(6).is_some_and(|low| LOW.contains(&low)) => 12,
            Some(high) if HIGH.contains(&high) && self.streaming && text[6..].starts_with('"') => {
                self.carried = Some(high);
                return 6;
            }
            Some(half) if HIGH.contains(&half) || LOW.contains(&half) => {
                match self.carried.take() {
                    Some(high) if LOW.contains(&half) => _ = write!(out, "\\u{high:x}\\u{half:x}"),
                    _ => out.push(char::REPLACEMENT_CHARACTER),
                }
                return 6;
            }
            _ => text.chars().take(2).map(char::len_utf8).sum(),
        };
        out.push_str(&text[..length]);
        length
    }
}
