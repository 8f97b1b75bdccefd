#![allow(clippy::unwrap_used)]

mod context;
mod crashes;
mod delegation;
mod parts;
mod rig;
mod rules;
mod turns;
