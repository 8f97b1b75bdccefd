//! What the API keeps and sandboxes use: environments, files, skills and memory stores, and the webhook deliveries that a
//! change owes. Routes and mounts both read and change them through here. It knows nothing of what a session does.

pub mod environments;
pub mod files;
pub mod frontmatter;
pub mod memories;
pub mod outbox;
pub mod relay;
pub mod skills;

use reinsman_protocol::FileId;

/// A new id that sorts by time.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:032x}", FileId::random().bits())
}

/// Whether `path` is a relative path that stays where it starts, and that a file system can hold.
pub fn is_plain_path(path: &str) -> bool {
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && name.len() <= 255;
    path.len() <= 1024 && !path.contains(char::is_control) && path.split('/').all(is_name)
}
