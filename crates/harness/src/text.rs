//! Small things done to names and text.

/// The longest tool name that every provider takes.
const MAX_NAME: usize = 64;

pub(crate) fn is_legal_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_legal)
}

fn is_legal(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// `name` as every provider takes it. Of a long one both ends are kept, since both tell tools apart.
pub(crate) fn legal_name(name: &str) -> String {
    let legal: String = name.chars().map(|letter| if is_legal(letter) { letter } else { '_' }).collect();
    match legal.len() {
        0 => "unnamed".into(),
        1..=MAX_NAME => legal,
        length => format!("{}{}", &legal[..MAX_NAME / 3], &legal[length - (MAX_NAME - MAX_NAME / 3)..]),
    }
}

/// The texts that are not blank, with an empty line between them.
pub(crate) fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(texts.into_iter().filter(|text| !text.trim().is_empty())).join("\n\n")
}

/// Tells texts apart, and is the same in every build.
pub(crate) fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

/// The two ends of `text`, together at most `bytes` long.
pub(crate) fn head_and_tail(text: &str, bytes: usize) -> (&str, &str) {
    let half = bytes.min(text.len()) / 2;
    (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..])
}

/// `text`, with its middle left out if it is longer than `bytes`.
pub(crate) fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) = head_and_tail(text, bytes);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len())
}

/// The start of `text`, at most `bytes` long. It ends with a line, unless that would lose over half of it.
pub(crate) fn whole_lines(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let start = &text[..text.floor_char_boundary(bytes)];
    start.rfind('\n').filter(|&end| end >= bytes / 2).map_or(start, |end| &start[..=end])
}
