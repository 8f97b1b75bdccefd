//! Puts secrets into requests and takes them out of replies.

mod body;
mod range;
mod reply;
mod request;
mod rewriter;
mod scrubber;

pub use self::rewriter::Rewriter;
pub(crate) use self::{
    reply::{ask_for_whole_text, scrub_reply},
    request::{Swapped, add_secrets},
    scrubber::{MIN_SECRET, Scrubber},
};
