//! The protocol between a brain and the hand, the program that runs tools inside a sandbox.
//!
//! One byte stream carries [`frame`]s: JSON messages, and the pieces of any number of [`Stream`]s. Nothing
//! here assumes a shared file system or an async runtime, or knows how the hand was started.

pub mod frame;
pub mod git_keys;
mod links;
mod message;
pub mod mirror;
pub mod room;
mod stream;
pub mod touches;
mod way;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use links::unshare;
pub use message::*;
pub use stream::{Stream, Streams};
pub use way::{real_path, way_to};

/// Locks state that is whole between any two statements, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
