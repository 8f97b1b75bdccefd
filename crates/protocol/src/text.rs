//! Shortening text.

/// The two ends of `text`, together at most `bytes` long.
pub fn head_and_tail(text: &str, bytes: usize) -> (&str, &str) {
    let half = bytes.min(text.len()) / 2;
    (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..])
}

/// `text`, with its middle left out if it is longer than `bytes`.
pub fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) = head_and_tail(text, bytes);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len())
}
