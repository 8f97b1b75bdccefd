//! Model providers behind one streaming trait, with their errors classified and their replies priced.
//!
//! This crate makes one attempt at one request. It must not know of sessions, retries or fallbacks.

mod aws;
mod cache;
mod catalog;
mod dialect;
mod draft;
mod endpoint;
mod error;
mod http;
mod json;
mod listing;
mod local;
mod models;
mod name;
mod ollama;
mod query;
mod quirks;
mod remote;
mod search;
mod settings;
mod sse;
mod survey;

use async_trait::async_trait;
use reinsman_protocol::{Delta, ModelError, Prompt, Reply};

pub use listing::Listed;
pub use models::Models;
pub use name::provider_of;
pub use search::{SearchAccount, SearchEngine};
pub use settings::{Alias, InvalidSetting, LocalSettings, Price, Progress, Settings};
pub use survey::{Choice, Finding};

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one attempt, with previews on the way. Dropping the future abandons the request.
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply, ModelError>;
}

type OnDelta<'a> = dyn for<'d> FnMut(Delta<'d>) + Send + 'a;
type Result<T, E = ModelError> = std::result::Result<T, E>;

fn hex(digest: ring::digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
