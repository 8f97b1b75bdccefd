//! What all routes share: their table, errors, reading a request, paging, and committing exactly once.

mod body;
mod commit;
mod download;
mod drain;
mod error;
mod field;
mod form;
mod listen;
mod paging;
mod query;
mod route;

pub(crate) use self::{
    body::{next_chunk, too_large},
    commit::*,
    download::*,
    drain::*,
    error::*,
    field::*,
    form::*,
    listen::*,
    paging::*,
    query::*,
    route::*,
};

/// What most routes answer.
pub(crate) type Reply = Result<axum::Json<serde_json::Value>>;
