//! The `glob` tool.

use std::{cmp::Reverse, fs, io, path::Path};

use reinsman_hand::Setup;
use serde::Deserialize;

use super::{
    at,
    listing::{Deadline, Listing, checked},
};
use crate::calls::Responder;

const MAX_PATHS: usize = 200;

#[derive(Deserialize)]
pub(super) struct Input {
    pattern: String,
    path: Option<String>,
    ignored: Option<bool>,
}

pub(super) fn glob(setup: &Setup, input: &Input, responder: &Responder) -> io::Result<String> {
    // The walk starts below the directories that the pattern spells out.
    let pattern = checked("pattern", &input.pattern)?;
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (base, pattern) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    let dir = input.path.as_deref().unwrap_or(".");
    at(setup, dir, |dir| fs::metadata(dir))?;
    let start = if base.starts_with("~/") { base.into() } else { Path::new(dir).join(base) };
    at(setup, &start.to_string_lossy(), |root| {
        let listing =
            Listing::of(setup, root, depth, input.ignored == Some(true), &Deadline::new(responder))?;
        let matcher = listing.matcher("pattern", pattern)?;
        let is_match =
            |path: &Path| path != root && path.strip_prefix(root).is_ok_and(|it| matcher.is_match(it));
        let mut found = Vec::from_iter(listing.entries.keys().filter(|path| is_match(path)));
        if found.is_empty() {
            return Ok(listing.no_matches(is_match));
        }
        found
            .sort_by_cached_key(|path| Reverse(fs::symlink_metadata(path).and_then(|it| it.modified()).ok()));
        let mut lines = Vec::from_iter(found.iter().take(MAX_PATHS).map(|path| path.display().to_string()));
        if found.len() > MAX_PATHS {
            lines.push(format!("[truncated: these are the newest {MAX_PATHS} of {} matches]", found.len()));
        }
        Ok(lines.join("\n"))
    })
}
