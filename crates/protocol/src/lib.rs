//! Ids, events and definitions that every part of reinsman shares. Nothing here does I/O.

mod address;
mod admission;
mod advisor;
mod agent;
mod config;
mod content;
mod environment;
mod event;
mod extra;
mod fault;
mod from_str;
mod headline;
mod history;
mod id;
mod json;
mod lenient;
mod outcome;
mod prompt;
mod public;
mod resource;
mod said;
mod script;
mod session;
mod text;
mod time;
mod url_sources;
mod usage;
mod work;

pub use address::*;
pub use admission::*;
pub use advisor::*;
pub use agent::*;
pub use config::*;
pub use content::*;
pub use environment::*;
pub use event::*;
pub use extra::*;
pub use fault::*;
pub use headline::*;
pub use history::*;
pub use id::*;
pub use json::*;
pub use lenient::*;
pub use outcome::*;
pub use prompt::*;
pub use public::*;
pub use reinsman_builtin::{Action, Builtin, note_of_cut};
pub use resource::*;
pub use said::*;
pub use script::*;
pub use session::*;
pub use text::*;
pub use time::*;
pub use url_sources::*;
pub use usage::*;
pub use work::*;

/// For a lock that guards no invariant which a panic could break.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A JSON object, such as the input of a tool call.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// A client's own labels on a resource.
pub type Metadata = std::collections::BTreeMap<String, String>;
