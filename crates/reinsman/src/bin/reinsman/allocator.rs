//! Keeps a long-running process from holding on to memory that it has freed.

/// By default glibc makes eight heaps a core. Threads take turns at the database, so in time each of those heaps
/// would grow to hold a whole page cache.
pub(crate) fn limit_heaps() {
    #[cfg(target_env = "gnu")]
    if let Ok(cores) = std::thread::available_parallelism() {
        #[expect(unsafe_code, reason = "no crate wraps this call")]
        // SAFETY: it only sets a number, and no other thread has started.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, cores.get() as libc::c_int)
        };
    }
}
