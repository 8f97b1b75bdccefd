//! Reading an export. Anyone may have written it, so it brings a conversation and files, and no rights.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::{Component, Path},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs_io::DecodeReaderBytesBuilder;
use reinsman_protocol::{Agent, Entry, Event, EventId, Files, Place, Session, SessionId, ThreadId, Undone};
use reinsman_runtime::Sessions;
use reinsman_snapshot::{self as snapshot, ObjectId, Snapshots, Stored};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Extent, Fork, HistoryError, Pages, Recording, Result, SnapshotStore, change_named_files,
    export::{Line, VERSION},
    off_thread, roots,
};

const MAX_LINE_BYTES: u64 = 128 << 20;
const MAX_LOG_BYTES: usize = 1 << 30;
/// Small enough that those of a whole log can be summed.
const MAX_FIGURE: u64 = 1 << 40;

impl SnapshotStore {
    /// Reads and checks a whole export. No session is made yet.
    pub async fn read_export(&self, export: impl Read + Send + 'static, extent: Extent) -> Result<Recording> {
        let snapshots = self.local.clone();
        let (recording, brought_objects) = off_thread(move || {
            let mut reader = Reader::new(snapshots, extent).map_err(HistoryError::failed)?;
            Ok((reader.read(export), !reader.objects.is_empty()))
        })
        .await?;
        // They are nobody's unless a session comes of this.
        if brought_objects {
            self.note_loose_snapshots().await;
        }
        recording
    }
}

impl Recording {
    /// Gives `session`, which is new, a recording's conversation and files. None of the recording's own agents,
    /// models or resources can come into force, at whatever event the session is later forked or rewound.
    pub async fn import(self, sessions: &Sessions, session: Session) -> Result<Fork> {
        self.continue_as(sessions, session, disarm).await
    }
}

fn disarm(event: &mut Event, session: &Session) {
    match event {
        Event::SessionUpdated(update) => (update.agent, update.budget) = (None, None),
        Event::ResourcesChanged { resources } => resources.clone_from(&session.resources),
        Event::ThreadCreated { raw, .. } => {
            raw.agent = Agent { name: raw.agent.name.clone(), team: None, ..session.agent.clone() };
        }
        Event::ModelSwitched { model } => model.clone_from(&session.agent.model.id),
        Event::McpListed { tools, .. } => *tools = None,
        _ => {}
    }
}

struct Reader {
    snapshots: Snapshots,
    extent: Extent,
    /// The number of the line being read.
    line: u64,
    progress: Progress,
    /// The entries that have been checked, one on each line.
    spool: BufWriter<File>,
    /// As the log has defined it so far.
    session: Option<Session>,
    rewinds: Vec<(u64, u64)>,
    log_bytes: usize,
    events: HashSet<EventId>,
    threads: HashSet<ThreadId>,
    /// The header's files, then those of each entry, with their lines.
    named: Vec<(u64, Files)>,
    objects: HashSet<ObjectId>,
    /// Objects are stored a few MiB at a time.
    unsaved: Vec<Stored>,
    unsaved_bytes: usize,
}

#[derive(PartialEq)]
enum Progress {
    Start,
    Body,
    Ended,
}

type Problem = String;

impl Reader {
    fn new(snapshots: Snapshots, extent: Extent) -> io::Result<Self> {
        Ok(Self {
            snapshots,
            extent,
            line: 0,
            progress: Progress::Start,
            spool: BufWriter::new(tempfile::tempfile()?),
            session: None,
            rewinds: Vec::new(),
            log_bytes: 0,
            events: HashSet::new(),
            threads: HashSet::new(),
            named: Vec::new(),
            objects: HashSet::new(),
            unsaved: Vec::new(),
            unsaved_bytes: 0,
        })
    }

    fn read(&mut self, export: impl Read) -> Result<Recording> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(export);
        let read = self.read_lines(BufReader::new(text));
        read.map_err(|problem| HistoryError::Damaged { line: self.line, problem })?;
        self.adopt_files()?;
        let mut session = self.session.take().expect("a log begins with its session");
        // What it names of another machine's must not turn out to mean something here.
        session.id = SessionId::random();
        session.vault_ids = Vec::new();
        session.resources = Vec::new();
        session.agent.skills = Vec::new();
        session.agent.team = None;
        session.agent.writable_directories = Vec::new();
        session.extra_environments = Vec::new();
        session.forked_from = None;
        if !matches!(&session.place, Place::Directory(path) if shows_nothing_else(path)) {
            session.place = Place::offline_copy(session.id);
        }
        let files = self.named.first().map(|(_, files)| files.clone());
        self.spool.rewind().map_err(HistoryError::failed)?;
        let lines = self.spool.get_ref().try_clone().map_err(HistoryError::failed)?;
        let log = Pages::spooled(lines, self.events.len() as u64);
        let undone = Undone::as_of(u64::MAX, &self.rewinds);
        Ok(Recording { session, files, undone, log, outside_effects: Vec::new() })
    }

    fn read_lines(&mut self, mut export: impl BufRead) -> Result<(), Problem> {
        let mut line = Vec::new();
        loop {
            line.clear();
            self.line += 1;
            let length = (&mut export).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).map_err(said)?;
            match (length as u64, &self.progress) {
                (0, Progress::Start) => return Err("the file is empty".into()),
                (0, Progress::Body) => return Err("the file is cut short: it has no end mark".into()),
                (0, Progress::Ended) => return Ok(()),
                (length, _) if length > MAX_LINE_BYTES => {
                    return Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20));
                }
                _ if line.trim_ascii().is_empty() => {}
                _ => self.read_line(line.trim_ascii())?,
            }
        }
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Problem> {
        let value: Value = serde_json::from_slice(line).map_err(|error| match error.classify() {
            serde_json::error::Category::Eof => "it is cut short".to_owned(),
            _ => format!("it is not JSON, at column {}", error.column()),
        })?;
        let kind = value["type"].as_str().unwrap_or_default();
        match self.progress {
            Progress::Start if kind != "export.header" => {
                return Err("this is not an export of a session".into());
            }
            Progress::Start if !matches!(value["version"].as_u64(), Some(1..=VERSION)) => {
                return Err(format!(
                    "this reinsman reads versions 1 to {VERSION}, not {:.20}",
                    value["version"].to_string()
                ));
            }
            Progress::Ended => return Err("something follows the end mark".into()),
            _ if !kind.starts_with("export.") => {
                self.log_bytes += line.len();
                return self.add_entry(Entry::deserialize(value).map_err(said)?);
            }
            _ => {}
        }
        match Line::deserialize(value).map_err(said)? {
            Line::Header { .. } if self.progress == Progress::Body => return Err("a second header".into()),
            Line::Header { files, .. } => {
                self.named.extend(
                    files.filter(|_| self.extent == Extent::Everything).map(|it| (self.line, portable(&it))),
                );
                self.progress = Progress::Body;
            }
            Line::Object { .. } if self.named.is_empty() => {}
            Line::Object { id, data } => self.add_object(&id, &data)?,
            Line::End { events } if events == 0 || events != self.events.len() as u64 => {
                return Err(format!("there should be {events} events, and there are {}", self.events.len()));
            }
            Line::End { .. } => {
                self.save_objects()?;
                self.progress = Progress::Ended;
            }
        }
        Ok(())
    }

    /// Checks what folding a log takes for granted.
    fn add_entry(&mut self, mut entry: Entry) -> Result<(), Problem> {
        let position = self.events.len() as u64;
        let is_sound = match &entry.event {
            _ if self.log_bytes > MAX_LOG_BYTES => {
                Err(format!("the log is larger than {} GiB", MAX_LOG_BYTES >> 30))
            }
            _ if entry.position != position => {
                Err(format!("expected position {position}, not {}", entry.position))
            }
            _ if !self.events.insert(entry.id) => Err(format!("{} is there twice", entry.id)),
            event if largest_figure(event) > MAX_FIGURE => {
                Err(format!("this {} has a figure that is too large to be true", event.kind()))
            }
            Event::SessionCreated { .. } if position == 0 => Ok(self.threads.insert(entry.thread_id)),
            event if position == 0 || matches!(event, Event::SessionCreated { .. }) => {
                Err("a log has one session.created, at its start".into())
            }
            Event::ThreadCreated { thread, .. } => Ok(self.threads.insert(thread.session_thread_id)),
            Event::Rewound(rewind) => Ok(rewind.to < position),
            Event::SnapshotTaken { covers, .. } => Ok(*covers < position),
            _ => Ok(true),
        };
        if !is_sound? || !self.threads.contains(&entry.thread_id) {
            return Err(format!("this {} cannot stand here", entry.event.kind()));
        }
        change_named_files(&mut entry.event, "they were not imported", |files| {
            let has_files = !self.named.is_empty() && !files.workspace.is_empty();
            has_files.then(|| self.named.push_mut((self.line, portable(files))).1.clone())
        });
        match (&entry.event, &mut self.session) {
            (Event::SessionCreated { session }, _) => self.session = Some((**session).clone()),
            (Event::SessionUpdated(update), Some(session)) => {
                update.agent.iter().for_each(|agent| session.agent = agent.clone());
                update.title.iter().for_each(|title| session.title.clone_from(title));
            }
            _ => self.rewinds.extend(entry.as_rewind()),
        }
        self.spool.write_all(&serde_json::to_vec(&entry).map_err(said)?).map_err(said)?;
        self.spool.write_all(b"\n").map_err(said)
    }

    fn add_object(&mut self, id: &str, data: &str) -> Result<(), Problem> {
        const BATCH_BYTES: usize = 4 << 20;
        let bytes = BASE64_STANDARD.decode(data).map_err(said)?;
        let hash = ObjectId::of(&bytes);
        if hash.to_string() != id {
            return Err("the object is damaged: it does not have its hash".into());
        }
        self.objects.insert(hash);
        self.unsaved_bytes += bytes.len();
        self.unsaved.push(Stored { bytes, is_packed: false });
        if self.unsaved_bytes < BATCH_BYTES { Ok(()) } else { self.save_objects() }
    }

    fn save_objects(&mut self) -> Result<(), Problem> {
        self.unsaved_bytes = 0;
        if self.unsaved.is_empty() {
            Ok(())
        } else {
            self.snapshots.add_objects(self.unsaved.drain(..)).map_err(said)
        }
    }

    fn adopt_files(&self) -> Result<()> {
        let mut lines = Vec::new();
        let mut ids = Vec::new();
        for (line, files) in &self.named {
            let named =
                roots(files).map_err(|error| HistoryError::Damaged { line: *line, problem: said(error) })?;
            lines.extend(named.iter().map(|_| *line));
            ids.extend(named.into_iter().map(|(_, id)| id));
        }
        if ids.is_empty() {
            return Ok(());
        }
        self.snapshots.adopt_foreign(&ids, &self.objects).map_err(|(index, error)| {
            let problem = match error {
                snapshot::Error::Missing(_) => "some of the files that it names are not in the export".into(),
                error => said(error),
            };
            HistoryError::Damaged { line: lines[index], problem }
        })
    }
}

/// No export brings a home folder or a repository's own files.
fn portable(files: &Files) -> Files {
    Files { others: Default::default(), ..files.clone() }
}

/// Of those that we count ourselves. A provider's tokens and costs are distrusted wherever they are used.
fn largest_figure(event: &Event) -> u64 {
    match event {
        Event::ModelRequestStart { raw } => raw.weight,
        Event::WebUsed(used) => used.searches.max(used.fetches),
        Event::Rewound(rewind) => {
            rewind.spend.web_searches.max(rewind.spend.web_fetches).max(rewind.spend.active.as_secs())
        }
        _ => 0,
    }
}

/// Whether a copy may stand at this path. A sandbox there is also shown any repository around it.
fn shows_nothing_else(path: &Path) -> bool {
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    let is_in_repository = path.ancestors().any(|folder| folder.join(".git").exists());
    is_plain
        && !path.ancestors().any(Path::is_symlink)
        && (!is_in_repository || path.join(".git/HEAD").is_file())
}

/// A message may quote the file.
fn said(error: impl ToString) -> Problem {
    error.to_string().chars().take(200).collect()
}
