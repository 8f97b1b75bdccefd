//! Bounds the depth of a policy before Cedar's recursive parser sees it.

const MAX_BYTES: usize = 1024 * 1024;
const MAX_NESTING: usize = 32;
/// A chain such as `a || b || c` nests one level an operator, with no bracket to show it.
const MAX_OPERATORS: usize = 500;

/// The most operators in any one policy of `text`, or the offset at which a limit is passed and which.
pub(super) fn depth_of(text: &str) -> Result<usize, (usize, String)> {
    if text.len() > MAX_BYTES {
        return Err((0, "the text is longer than 1 MiB".into()));
    }
    let mut nesting = 0_usize;
    let mut operators = 0;
    let mut most = 0;
    let mut bytes = text.bytes().enumerate().peekable();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((_, byte)) = bytes.next().filter(|(_, byte)| *byte != b'"') {
                    if byte == b'\\' {
                        bytes.next();
                    }
                }
            }
            b'/' if bytes.next_if(|(_, next)| *next == b'/').is_some() => {
                bytes.find(|(_, byte)| matches!(byte, b'\n' | b'\r'));
            }
            b'(' | b'[' | b'{' => (nesting, operators) = (nesting + 1, operators + 1),
            b')' | b']' | b'}' => nesting = nesting.saturating_sub(1),
            b';' if nesting == 0 => operators = 0,
            b'&' | b'|' => operators += usize::from(bytes.next_if(|(_, next)| *next == byte).is_some()),
            b'i' => operators += usize::from(bytes.next_if(|(_, next)| *next == b'f').is_some()),
            b'.' | b'+' | b'-' | b'*' | b'!' => operators += 1,
            _ => {}
        }
        if nesting > MAX_NESTING {
            return Err((at, format!("brackets are nested more than {MAX_NESTING} deep")));
        }
        if operators > MAX_OPERATORS {
            return Err((
                at,
                format!("one policy has more than {MAX_OPERATORS} operators; split it, or use a set"),
            ));
        }
        most = most.max(operators);
    }
    Ok(most)
}
