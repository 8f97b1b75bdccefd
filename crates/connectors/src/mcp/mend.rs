//! Mends the JSON that servers really write. A message that cannot be read leaves its call unanswered.

use bytes::Bytes;

use super::MAX_MESSAGE_BYTES;

/// Python writes these for numbers that JSON lacks.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Mends a stream of lines, each once it is whole.
#[derive(Default)]
pub(super) struct Lines(Vec<u8>);

impl Lines {
    pub(super) fn push(&mut self, chunk: &[u8]) -> Bytes {
        let end = chunk.iter().rposition(|byte| b"\r\n".contains(byte)).map(|at| self.0.len() + at + 1);
        self.0.extend_from_slice(chunk);
        // Whoever reads on refuses a line that is too long.
        let end = end.unwrap_or(if self.0.len() > MAX_MESSAGE_BYTES { self.0.len() } else { 0 });
        let whole = mend(&self.0[..end]);
        self.0.drain(..end);
        whole.into()
    }
}

/// Replaces what is not UTF-8, halves of surrogate pairs, and what is not a number.
pub(super) fn mend(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut mended = String::with_capacity(text.len());
    let mut rest = &*text;
    let mut is_quoted = false;
    while let Some(at) = rest.find(['\\', '"', '\n', 'N', 'I', '-']) {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let unit = |at: usize| u16::from_str_radix(rest.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let not_number = NOT_NUMBERS.iter().find(|word| !is_quoted && rest.starts_with(**word));
        let (length, replacement) = match (unit(0), unit(6), not_number) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000), _) => (12, None),
            (Some(0xD800..0xE000), ..) => (6, Some("\u{FFFD}".into())),
            (.., Some(word)) if mended.trim_end().ends_with([':', ',', '[']) => {
                (word.len(), Some(format!("\"{word}\"")))
            }
            _ if rest.starts_with("\\\\") || rest.starts_with("\\\"") => (2, None),
            _ => (1, None),
        };
        is_quoted = is_quoted != rest.starts_with('"') && !rest.starts_with('\n');
        mended.push_str(replacement.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    mended + rest
}
