//! How a file's bytes stand for text.

use std::{borrow::Cow, fmt, io};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A NUL among this many first bytes makes a file binary.
pub(super) const BINARY_PROBE: usize = 8192;

#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) encoding: &'static Encoding,
    has_mark: bool,
}

impl Form {
    pub(super) const PLAIN: Self = Self { encoding: UTF_8, has_mark: false };

    /// `None` for a binary file.
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        if is_binary(bytes) {
            return None;
        }
        Some(match Encoding::for_bom(bytes) {
            Some((encoding, _)) => Self { encoding, has_mark: true },
            None if is_mostly_utf8(bytes) => Self::PLAIN,
            None => Self { encoding: guess(bytes), has_mark: false },
        })
    }

    pub(super) fn is_plain(self) -> bool {
        self.encoding == UTF_8 && !self.has_mark
    }

    pub(super) fn is_guessed(self) -> bool {
        self.encoding != UTF_8 && !self.has_mark
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        self.encoding.decode_with_bom_removal(bytes).0
    }

    /// Fails if the text would not be read back the same.
    pub(super) fn encode(self, text: &str) -> io::Result<Vec<u8>> {
        let mark = if self.has_mark && !text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let units = || mark.encode_utf16().chain(text.encode_utf16());
        if self.encoding == UTF_8 {
            return Ok([mark, text].concat().into_bytes());
        } else if self.encoding == UTF_16LE {
            return Ok(units().flat_map(u16::to_le_bytes).collect());
        } else if self.encoding == UTF_16BE {
            return Ok(units().flat_map(u16::to_be_bytes).collect());
        }
        let bytes = self.encoding.encode(text).0;
        if self.decode(&bytes) == text {
            return Ok(bytes.into_owned());
        }
        let is_lost = |one: &&str| self.decode(&self.encoding.encode(one).0) != *one;
        let lost = text.matches(|c: char| !c.is_ascii()).find(is_lost).unwrap_or_default();
        Err(io::Error::other(format!(
            "it is in {self}, which has no `{lost}`; leave that out, or convert the file with iconv first"
        )))
    }

    /// What the model must know of text that was decoded from this form.
    pub(super) fn remark(self, is_damaged: bool) -> Option<String> {
        let damage = "bytes that are not valid in it are shown as \u{fffd}";
        match (self.is_guessed(), is_damaged) {
            (false, false) => None,
            (true, false) => Some(format!("not UTF-8: the encoding seems to be {}", self.encoding.name())),
            (_, true) => Some(format!("the encoding is {self}, and {damage}")),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = match self.has_mark {
            true => " with a byte order mark",
            false if self.is_guessed() => " (a guess)",
            false => "",
        };
        write!(out, "{}{detail}", self.encoding.name())
    }
}

pub(super) fn is_binary(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(BINARY_PROBE)];
    match Encoding::for_bom(start) {
        // UTF-32 begins with the mark of UTF-16.
        Some((encoding, _)) if encoding != UTF_8 => start.as_chunks().0.contains(&[0, 0]),
        _ => start.contains(&0),
    }
}

/// Text in an older encoding is seldom valid UTF-8 by chance, so this is UTF-8 with at most some damage.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if str::from_utf8(bytes).is_ok() {
        return true;
    }
    let valid = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    valid > bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count()
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    /// The detector is slow, and learns nothing from lines of ASCII.
    const SAMPLE: usize = 64 << 10;
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    let mut sample = Vec::new();
    for line in lines {
        let start = line.iter().position(|byte| !byte.is_ascii()).unwrap_or(0).saturating_sub(32);
        sample.extend(line[start..].iter().take(SAMPLE - sample.len()));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, sample.len() < SAMPLE);
    detector.guess(None, Utf8Detection::Deny)
}
