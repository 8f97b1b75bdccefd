//! Finds the passage that is most like some text which an edit did not find.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

use super::{shorten, text::char_start, to_text};

/// How far a passage is widened to reach the ends of its lines.
const MARGIN: usize = 200;
const MAX_SHOWN: usize = 4000;

/// Shows the passage and where it is, unless nothing is much alike.
pub(super) fn describe(text: &[u8], wanted: &[u8]) -> Option<String> {
    let found = find(text, wanted)?;
    let line_start = memrchr(b'\n', &text[..found.start]).map_or(0, |end| end + 1);
    let line_end = memchr(b'\n', &text[found.end..]).map_or(text.len(), |offset| found.end + offset);
    let start = char_start(text, line_start.max(found.start.saturating_sub(MARGIN)));
    let passage = &text[start..char_start(text, line_end.min(found.end + MARGIN))];
    let line = 1 + memchr_iter(b'\n', &text[..start]).count();
    let printed = |bytes: &[u8]| Vec::from_iter(printed(bytes).map(|(_, byte)| byte));
    let hint = match memchr::memmem::find(&printed(passage), &printed(wanted)) {
        Some(_) => " and differs only in white space",
        None => "",
    };
    Some(format!("The nearest text starts at line {line}{hint}:\n{}", shorten(&to_text(passage), MAX_SHOWN)))
}

/// Slides a window as long as `wanted` over the text, and counts the runs of three bytes that the two share.
/// White space is left out, since that is where a model errs most.
fn find(text: &[u8], wanted: &[u8]) -> Option<Range<usize>> {
    let mut lacking = vec![0_i32; 1 << u16::BITS];
    let length = triples(wanted).inspect(|(key, _)| lacking[*key] += 1).count();
    let is_wanted = Vec::from_iter(lacking.iter().map(|count| *count > 0));
    let mut shared = 0;
    let mut best = 0;
    let mut best_last = 0;
    let mut leaving = triples(text);
    for (index, (key, _)) in triples(text).enumerate() {
        if index >= length
            && let Some((key, _)) = leaving.next()
        {
            lacking[key] += 1;
            shared -= usize::from(lacking[key] > 0);
        }
        shared += usize::from(lacking[key] > 0);
        lacking[key] -= 1;
        if shared > best {
            best = shared;
            best_last = index;
        }
    }
    if best * 5 < length * 2 || best == 0 {
        return None;
    }
    let window = triples(text).take(best_last + 1).skip((best_last + 1).saturating_sub(length));
    let spans = window.filter(|(key, _)| is_wanted[*key]).map(|(_, span)| span);
    spans.reduce(|first, next| first.start..next.end)
}

/// A 16-bit hash of each run, and where the run is.
fn triples(bytes: &[u8]) -> impl Iterator<Item = (usize, Range<usize>)> {
    let runs = printed(bytes).scan((0_u32, [0; 3]), |(run, places), (at, byte)| {
        *run = (*run << 8 | u32::from(byte)) & 0xff_ffff;
        *places = [places[1], places[2], at];
        Some(((run.wrapping_mul(0x9e37_79b1) >> 16) as usize, places[0]..at + 1))
    });
    runs.skip(2)
}

fn printed(bytes: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    bytes.iter().copied().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace())
}
