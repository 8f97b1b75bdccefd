//! The commands that a user is told to type next.

use std::{borrow::Cow, path::Path};

use reinsman::internal;

/// A command that works from any directory and in any shell's environment.
pub(crate) fn command(words: &str, data_dir: &Path) -> String {
    if internal::data_dir(None).is_ok_and(|usual| usual == data_dir)
        && std::env::var_os("REINSMAN_DATA_DIR").is_none()
    {
        return format!("reinsman {words}");
    }
    format!("reinsman {words} --data-dir {}", quoted(&data_dir.to_string_lossy()))
}

pub(crate) fn go_on(words: &str, data_dir: &Path) -> String {
    format!("To go on: {}", command(words, data_dir))
}

fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = word.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")).into() }
}
