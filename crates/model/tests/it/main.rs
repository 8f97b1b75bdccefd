#![allow(clippy::unwrap_used)]

mod choosing;
mod faults;
mod local;
mod mock;
mod ollama;
mod requests;
mod streams;
mod vendors;
