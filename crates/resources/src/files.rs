//! Uploads, and under a session the copies that it mounts and its outputs.

use reinsman_protocol::{SessionId, Timestamp};
use reinsman_store::{Blob, Document, Kind};
use serde::{Deserialize, Serialize};

pub const FILE: Kind = "file";
pub const MAX_BYTES: u64 = 500 << 20;

/// Where a session's file resources are mounted.
pub const UPLOADS: &str = "/mnt/session/uploads";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub filename: String,
    pub mime_type: String,
    pub size_bytes: u64,
    pub session: Option<SessionId>,
    pub is_output: bool,
    pub expires_at: Option<Timestamp>,
    /// Given up some time after the file has expired.
    pub blob: Option<Blob>,
}

impl Document for File {
    const KIND: Kind = FILE;
}

impl File {
    /// A file of no session, whose type is told from its name.
    pub fn new(filename: String, blob: Blob) -> Self {
        Self {
            mime_type: mime_guess::from_path(&filename).first_or_octet_stream().to_string(),
            filename,
            size_bytes: blob.size,
            session: None,
            is_output: false,
            expires_at: None,
            blob: Some(blob),
        }
    }

    /// `None` once it has expired.
    pub fn content(&self) -> Option<Blob> {
        self.blob.filter(|_| self.expires_at.is_none_or(|at| Timestamp::now() < at))
    }
}
