//! What all routes share: errors, reading a request, paging, and committing exactly once.

mod body;
mod commit;
mod download;
mod drain;
mod error;
mod field;
mod form;
mod paging;
mod query;

pub(crate) use self::{
    body::{next_chunk, too_large},
    commit::*,
    download::*,
    drain::*,
    error::*,
    field::*,
    form::*,
    paging::*,
    query::*,
};

/// What most routes answer.
pub(crate) type Reply = Result<axum::Json<serde_json::Value>>;
