//! An agent's notes from one session to the next: by default, Markdown in `.agent/memory`.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use cap_std::fs::OpenOptions;
use reinsman_protocol::{MAIN_ENVIRONMENT, Session};

use super::{Live, performer::SessionPerformer, workspace::Files};

#[async_trait]
pub trait Memory: Send + Sync {
    /// The few notes that bear on what the user has asked.
    async fn recall(&self, request: &str) -> io::Result<Vec<String>>;

    /// Keeps these notes. After a crash it may be given the same ones again.
    async fn remember(&self, notes: Vec<String>) -> io::Result<()>;
}

const DIRECTORY: &str = ".agent/memory";
/// Where new notes go. Its folder hides itself from git, and the project's own notes are only read.
pub const NEW_NOTES: &str = ".agent/memory/local/notes.md";
const RULES: &str = ".gitignore";
const MAX_FILES: usize = 200;
const MAX_FILE_BYTES: usize = 1 << 20;
/// The most that is recalled for one turn. A memory smaller than this is recalled whole.
const MAX_RECALLED_BYTES: usize = 4_000;

impl Live {
    pub(super) fn memory(&self, session: &Session) -> Arc<dyn Memory> {
        self.owner.memory.clone().unwrap_or_else(|| Arc::new(Markdown(self.workspace(session))))
    }
}

impl SessionPerformer {
    pub(super) async fn remember(&self, session: &Session, notes: Vec<String>) -> io::Result<()> {
        let sandboxes = &self.live.services.sandboxes;
        let memory = self.live.memory(session);
        if !sandboxes.backend().is_local() {
            // Otherwise a sandbox that an earlier brain left would be ended for this.
            self.find_hand(session, MAIN_ENVIRONMENT).await;
        }
        if self.work.has_begun() {
            let notes = self.live.workspace(session).canonicalize()?.join(NEW_NOTES);
            [notes.with_file_name(RULES), notes].iter().try_for_each(|file| self.work.touch(file))?;
        }
        sandboxes.change_files(session.id, memory.remember(notes)).await?
    }
}

/// In the workspace at this path. Each list item or paragraph is a note.
struct Markdown(PathBuf);

#[async_trait]
impl Memory for Markdown {
    async fn recall(&self, request: &str) -> io::Result<Vec<String>> {
        let root = self.0.clone();
        let request = request.to_owned();
        let recall =
            move || Files::at(&root).map(|files| most_relevant(read(&files), &request)).unwrap_or_default();
        Ok(reinsman_task::spawn_blocking(recall).await?)
    }

    async fn remember(&self, notes: Vec<String>) -> io::Result<()> {
        let root = self.0.clone();
        reinsman_task::spawn_blocking(move || append(&root, notes)).await?
    }
}

fn read(files: &Files) -> Vec<String> {
    let mut paths = files.entries(Path::new(DIRECTORY), MAX_FILES);
    paths.push(NEW_NOTES.into());
    let markdown = paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut notes = Vec::new();
    for (text, _) in markdown.filter_map(|path| files.text(path, MAX_FILE_BYTES).ok()) {
        let items = text
            .split("\n\n")
            .flat_map(|paragraph| paragraph.split("\n- "))
            .flat_map(|item| item.split("\n* "));
        let lines = items
            .map(|item| Vec::from_iter(item.trim_start_matches(['-', '*']).split_whitespace()).join(" "));
        notes.extend(lines.filter(|note| !note.is_empty()));
    }
    notes
}

fn append(root: &Path, mut notes: Vec<String>) -> io::Result<()> {
    std::fs::create_dir_all(root)?;
    let files = Files::at(root)?;
    let mut known = HashSet::<String>::from_iter(read(&files));
    notes.retain(|note| known.insert(Vec::from_iter(note.split_whitespace()).join(" ")));
    if notes.is_empty() {
        return Ok(());
    }
    let path = Path::new(NEW_NOTES);
    path.parent().map_or(Ok(()), |folder| files.0.create_dir_all(folder))?;
    let open = |path: &Path| files.open(path, OpenOptions::new().append(true).create(true));
    let mut rules = open(&path.with_file_name(RULES))?;
    if rules.metadata()?.len() == 0 {
        rules.write_all(b"*\n")?;
    }
    let mut file = open(path)?;
    let gap = if file.metadata()?.len() == 0 { "" } else { "\n" };
    file.write_all(format!("{gap}- {}\n", notes.join("\n- ")).as_bytes())?;
    file.sync_all()
}

/// Those that share the rarest words with the request first, and of equals the newest.
fn most_relevant(notes: Vec<String>, request: &str) -> Vec<String> {
    let request = request.to_lowercase();
    let words = HashSet::<&str>::from_iter(
        request.split(|letter: char| !letter.is_alphanumeric()).filter(|word| word.len() > 2).take(64),
    );
    let lowered = Vec::from_iter(notes.iter().map(|note| note.to_lowercase()));
    let mut scores = vec![0; notes.len()];
    for word in words {
        let holders = Vec::from_iter((0..notes.len()).filter(|index| lowered[*index].contains(word)));
        holders.iter().for_each(|index| scores[*index] += 1_000_000 / holders.len());
    }
    let mut ranked = Vec::from_iter(notes.into_iter().zip(scores).rev());
    ranked.sort_by_key(|(_, score)| std::cmp::Reverse(*score));
    let mut room = MAX_RECALLED_BYTES;
    let fitting = ranked
        .into_iter()
        .filter(|(note, _)| room.checked_sub(note.len()).inspect(|left| room = *left).is_some());
    fitting.map(|(note, _)| note).collect()
}
