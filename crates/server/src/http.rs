//! What all routes share: their table, errors, reading a request, paging, and committing exactly once.

mod arguments;
mod body;
mod commit;
mod download;
mod drain;
mod error;
mod form;
mod listen;
mod paging;
mod reply;
mod route;

pub(crate) use self::{
    arguments::*, body::JsonLines, commit::*, download::*, drain::*, error::*, form::*, listen::*, paging::*,
    reply::*, route::*,
};
