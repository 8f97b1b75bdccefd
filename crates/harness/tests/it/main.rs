#![allow(clippy::unwrap_used)]

mod context;
mod crashes;
mod delegation;
mod history;
mod outcomes;
mod parts;
mod rig;
mod rules;
mod turns;
mod validity;
