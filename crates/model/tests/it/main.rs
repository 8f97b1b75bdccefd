#![allow(clippy::unwrap_used)]

mod choosing;
mod faults;
mod growth;
mod local;
mod mock;
mod ollama;
mod quirks;
mod reasoning;
mod requests;
mod streams;
mod vendors;
