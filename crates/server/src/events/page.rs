//! A page of events. One event can hold megabytes, so a page is written as it is read, and ends by size too.

use axum::{
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::json;

use crate::http::JSON;

/// How many entries are read from the store at once.
pub(super) const BATCH: usize = 64;
const FULL_BYTES: usize = 8 << 20;

pub(super) struct JsonPage {
    text: Vec<u8>,
    count: usize,
}

impl Default for JsonPage {
    fn default() -> Self {
        Self { text: br#"{"data":["#.into(), count: 0 }
    }
}

impl JsonPage {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() >= FULL_BYTES
    }

    pub(super) fn push(&mut self, event: &impl Serialize) {
        self.text.extend((self.count > 0).then_some(b','));
        serde_json::to_writer(&mut self.text, event).expect("an event was JSON when it was read");
        self.count += 1;
    }

    /// Ends it with the field that says where to go on.
    pub(super) fn finish(mut self, field: &str, next: Option<impl Serialize>) -> Response {
        self.text.extend(format!(r#"],"{field}":{}}}"#, json!(next)).bytes());
        ([(CONTENT_TYPE, JSON)], self.text).into_response()
    }
}
