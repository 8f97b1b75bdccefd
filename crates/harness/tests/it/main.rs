#![allow(clippy::unwrap_used)]

mod arguments;
mod context;
mod crashes;
mod delegation;
mod fuzz_stock;
mod growth;
mod history;
mod hook_outputs;
mod outcomes;
mod parts;
mod prefix;
mod rig;
mod rules;
mod stops;
mod surroundings;
mod turns;
mod validity;
