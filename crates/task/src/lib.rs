//! Tokio compiles its scheduling anew for each type of task, at some kilobytes of the binary each. These hide a task's
//! type first, for the price of an allocation.

use std::{any::Any, pin::Pin};

use tokio::task::{JoinError, JoinHandle};

/// As [`tokio::spawn`].
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    let work: Pin<Box<dyn Future<Output = T> + Send>> = Box::pin(work);
    tokio::spawn(work)
}

/// As [`tokio::task::spawn_blocking`]: the work starts at once, and goes on if the future is dropped.
pub fn spawn_blocking<T: Send + 'static, Work: FnOnce() -> T + Send + 'static>(
    work: Work,
) -> impl Future<Output = Result<T, JoinError>> + use<T, Work> {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let task = tokio::task::spawn_blocking(work);
    async { Ok(*task.await?.downcast().expect("it is what the work returned")) }
}
