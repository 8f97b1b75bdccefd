//! The API's view of what is stored, where the two differ. `/openapi.json` describes these types.

mod agent;
mod event;
mod usage;

pub use self::{agent::*, event::*, usage::*};
