//! What all routes share: errors, reading a request, paging, and committing exactly once.

mod body;
mod commit;
mod drain;
mod error;
mod field;
mod paging;
mod query;

pub(crate) use self::{commit::*, drain::*, error::*, field::*, paging::*, query::*};

/// What most routes answer.
pub(crate) type Reply = Result<axum::Json<serde_json::Value>>;
