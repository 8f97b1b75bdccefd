//! What routes take and give, as far as that is not a stored type shown as it is.
//!
//! Routes read a body field by field, to name the path of a fault, so these types are never made. The tests hold
//! them to the server: each request that it takes, and each reply, must fit them and have no other field.

#![expect(dead_code, reason = "only their schemas are used")]

/// Declares what a client sends, in which an unknown field is refused.
macro_rules! requests {
    ($($item:item)*) => { replies! { $(#[schemars(deny_unknown_fields)] $item)* } };
}

macro_rules! replies {
    ($($item:item)*) => { $(#[derive(schemars::JsonSchema)] #[schemars(rename_all = "snake_case")] $item)* };
}

mod agents;
mod common;
mod deployments;
mod environments;
mod events;
mod files;
mod history;
mod inputs;
mod memories;
mod sessions;
mod tools;
mod values;
mod vaults;
mod webhooks;
mod work;

use self::tools::*;
pub(crate) use self::{
    agents::*, common::*, deployments::*, environments::*, events::*, files::*, history::*, inputs::*,
    memories::*, sessions::*, values::*, vaults::*, webhooks::*, work::*,
};
