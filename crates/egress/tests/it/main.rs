//! Needs curl, git, python3, node and npm.

#![allow(clippy::unwrap_used)]

mod clients;
mod git;
mod host;
mod oauth;
mod policy;
mod rewriter;
mod rig;
mod swap;
mod vault;
