//! Splits a stream of server-sent events.

use std::mem;

use crate::{Result, error::transient};

/// Twice a whole reply, since the last event of some dialects repeats all of it, escaped.
pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Sse {
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
    /// Each line is an event, with no field's name before it.
    is_json_lines: bool,
}

impl Sse {
    pub(crate) fn json_lines() -> Self {
        Self { is_json_lines: true, ..Self::default() }
    }

    /// Takes from `input` until an event is whole, and returns its data.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>> {
        while !input.is_empty() {
            if mem::take(&mut self.after_return) && input[0] == b'\n' {
                *input = &input[1..];
            }
            let end = input.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            self.line.extend_from_slice(&input[..end.unwrap_or(input.len())]);
            check_event_size(self.line.len() + self.data.len())?;
            let Some(end) = end else { break };
            self.after_return = input[end] == b'\r';
            *input = &input[end + 1..];
            if let Some(data) = self.end_line() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The last event, if the stream ended without the blank line after it.
    pub(crate) fn rest(&mut self) -> Option<Vec<u8>> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        if self.is_json_lines {
            return Some(mem::take(&mut self.line)).filter(|line| !line.is_empty());
        }
        if self.line.is_empty() {
            return Some(mem::take(&mut self.data)).filter(|data| !data.is_empty());
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        // Some releases of llama.cpp put a failure in a field of its own.
        if let Some(data) = line.strip_prefix(b"data:").or_else(|| line.strip_prefix(b"error:")) {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(data.trim_ascii());
        }
        self.line.clear();
        None
    }
}

pub(crate) fn check_event_size(bytes: usize) -> Result<()> {
    if bytes > MAX_EVENT_BYTES {
        return Err(transient(format!("an event of the stream is over {} MiB", MAX_EVENT_BYTES >> 20)));
    }
    Ok(())
}
