//! What goes to the model with a message: the files and images that it names with `@`, and the chat's own notes.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use reinsman::Prompt;

use super::editor::Entry;

/// What follows this in a message was not typed.
const MARK: &str = "\n\n<attached>\n";
const MOST_TEXT_BYTES: u64 = 100_000;

pub(super) struct Message {
    pub prompt: Prompt,
    /// All of its text, as the log will have it.
    pub text: String,
    /// A line for the user about each file.
    pub remarks: Vec<String>,
}

/// Only what was typed can name a file, and not a long paste.
pub(super) fn message(entry: &Entry, mut notes: Vec<String>, directory: &Path) -> Result<Message> {
    let (mut images, mut remarks) = (Vec::new(), Vec::new());
    for name in mentions(&entry.typed, directory) {
        let path = locate(name, directory);
        let real = path.canonicalize().with_context(|| name.to_owned())?;
        // The agent can make a link, and could so have any file of the user's sent to it.
        let is_inside = path.starts_with(directory) && !name.starts_with("../");
        remarks.push(if is_inside && !real.starts_with(directory) {
            format!("{name} is not attached: it is a link that leads out of the directory.")
        } else if is_image(name) {
            images.push(path);
            format!("Attached the image {name}")
        } else if let Some(text) = text_of(&real).with_context(|| name.to_owned())? {
            notes.push(format!("<file path={name:?}>\n{text}\n</file>"));
            format!("Attached {name}")
        } else {
            format!("{name} is only named to the model: it is large, or is not text.")
        });
    }
    let mut text = entry.whole();
    if !notes.is_empty() {
        text += &format!("{MARK}{}\n</attached>", notes.join("\n"));
    }
    let prompt = images.iter().try_fold(Prompt::new(&text), Prompt::image_file)?;
    Ok(Message { prompt, text, remarks })
}

pub(super) fn without_attachments(text: &str) -> &str {
    text.split_once(MARK).map_or(text, |(typed, _)| typed)
}

pub(super) fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// Not in the middle of a word, as in an address. Chinese has no spaces between words.
pub(super) fn may_begin_mention(before: &str) -> bool {
    !before.ends_with(|letter: char| letter.is_ascii_alphanumeric())
}

/// The mention for an image that was dropped on the terminal, which pastes its path as a shell would need it.
pub(super) fn dropped_image(pasted: &str) -> Option<String> {
    let path = pasted.trim().trim_matches(['\'', '"']);
    let path =
        path.strip_prefix("file://").map_or_else(|| path.replace('\\', ""), |it| it.replace("%20", " "));
    (path.starts_with('/') && is_image(&path) && Path::new(&path).is_file()).then(|| mention(&path) + " ")
}

pub(super) fn locate(name: &str, directory: &Path) -> PathBuf {
    let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| directory.join(name))
}

/// The regular files that are named, each once. Any other word after `@` is only text.
fn mentions<'a>(typed: &'a str, directory: &Path) -> Vec<&'a str> {
    let mut found = Vec::new();
    for (at, _) in typed.match_indices('@').filter(|&(at, _)| may_begin_mention(&typed[..at])) {
        let rest = &typed[at + 1..];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let word = word.unwrap_or_default();
        // Punctuation may follow a name, and so may the next word in a script with no spaces.
        let ends = word.rmatch_indices(|it: char| !it.is_ascii_alphanumeric() && !"/_-".contains(it));
        let ends =
            ends.map(|(end, _)| end).filter(|&end| !word[end..].starts_with('.') || word.ends_with('.'));
        let mut names = [word].into_iter().chain(ends.map(|end| &word[..end]));
        found.extend(
            names.find(|name| locate(name, directory).is_file()).filter(|name| !found.contains(name)),
        );
    }
    found
}

fn is_image(name: &str) -> bool {
    [".png", ".jpg", ".jpeg", ".gif", ".webp"].iter().any(|end| name.to_lowercase().ends_with(end))
}

fn text_of(path: &Path) -> std::io::Result<Option<String>> {
    let mut bytes = Vec::new();
    let is_small =
        File::open(path)?.take(MOST_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MOST_TEXT_BYTES;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    Ok((is_small && !is_damaged && !text.contains('\0')).then(|| text.into_owned()))
}
