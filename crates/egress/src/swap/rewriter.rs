//! Search and replace in a stream.

use std::{mem, sync::Arc};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use bytes::Bytes;

/// Replaces byte strings in a stream, leftmost and longest first. However the stream is cut into chunks, the
/// output is the same, and only bytes that may be the start of a match wait for the next chunk.
#[derive(Clone)]
pub struct Rewriter {
    finder: AhoCorasick,
    pairs: Arc<[(Vec<u8>, Vec<u8>)]>,
    held: Bytes,
    matched: Vec<bool>,
}

impl Rewriter {
    /// Each pair is a text to find, which must not be empty, and its replacement.
    pub fn new(pairs: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            // Built for each request, so it must be quick to build; the prefilter makes it quick to run.
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(pairs.iter().map(|(text, _)| text))
            .expect("secrets are few and short");
        Self { finder, matched: vec![false; pairs.len()], pairs: pairs.into(), held: Bytes::new() }
    }

    /// Takes the next chunk and gives the output that is certain. `is_last` ends the stream, and starts another.
    pub fn push(&mut self, chunk: Bytes, is_last: bool) -> Bytes {
        if self.pairs.is_empty() {
            return chunk;
        }
        let text =
            if self.held.is_empty() { chunk } else { [mem::take(&mut self.held), chunk].concat().into() };
        let certain_from = |start| if is_last { text.len() } else { undecided(&self.pairs, &text, start) };
        let mut output = Vec::new();
        let mut done = 0;
        let mut certain = certain_from(0);
        while let Some(found) =
            self.finder.find(Input::new(&text).range(done..)).filter(|m| m.start() < certain)
        {
            output.extend_from_slice(&text[done..found.start()]);
            output.extend_from_slice(&self.pairs[found.pattern()].1);
            self.matched[found.pattern()] = true;
            done = found.end();
            if done > certain {
                certain = certain_from(done);
            }
        }
        self.held = Bytes::copy_from_slice(&text[certain..]);
        if done == 0 {
            return text.slice(..certain);
        }
        output.extend_from_slice(&text[done..certain]);
        output.into()
    }

    /// Rewrites a whole text, apart from the stream.
    pub fn rewrite(&self, text: &[u8]) -> Bytes {
        Self { held: Bytes::new(), ..self.clone() }.push(Bytes::copy_from_slice(text), true)
    }

    /// The indexes of the pairs that have been found in the stream.
    pub(crate) fn matched(&self) -> impl Iterator<Item = usize> {
        (0..self.matched.len()).filter(|&index| self.matched[index])
    }

    /// The length of the longest text that it finds.
    pub(crate) fn longest(&self) -> u64 {
        self.finder.max_pattern_len() as u64
    }

    /// One that finds the same, and puts as many `*` in its place.
    pub(crate) fn masking(&self) -> Self {
        let pairs = self.pairs.iter().map(|(text, _)| (text.clone(), vec![b'*'; text.len()]));
        Self { pairs: pairs.collect(), ..self.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub(crate) fn finds_ignoring_case(&self, text: &[u8]) -> bool {
        self.pairs.iter().any(|(own, _)| text.windows(own.len()).any(|part| part.eq_ignore_ascii_case(own)))
    }
}

/// The first place from `start` on where more text could complete a match.
fn undecided(pairs: &[(Vec<u8>, Vec<u8>)], text: &[u8], start: usize) -> usize {
    let earliest = |(own, _): &(Vec<u8>, _)| {
        let from = (text.len() + 1).saturating_sub(own.len()).max(start);
        (from..text.len()).find(|&at| text[at] == own[0] && own.starts_with(&text[at..]))
    };
    pairs.iter().filter_map(earliest).min().unwrap_or(text.len())
}
