//! Dreams: a model reads past sessions and tidies a memory store. Each is an ordinary session, which the server
//! starts and watches.

mod job;
mod start;
mod transcript;
mod watch;

use reinsman_protocol::{Event, Input, SessionId, Speed, Status, Timestamp, Usage};
use reinsman_request::{List, Text, TextOr, Unread, requests, words};
use reinsman_resources::{memories::MemoryStore, new_id};
use reinsman_store::{Document, Kind, Write};
use serde::Deserialize;

pub(crate) use self::job::run_all;
use crate::{
    App,
    documents::{self, ArchiveQuery, Shown, ShownWhole, Stored},
    http::{Commit, Error, Id, Listing, Query, Result, Table, replies},
    sessions, tenants,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut dreams = table.section("dreams", "/v1/dreams");
    dreams.post("create", "", create);
    dreams.get("list", "", list);
    dreams.get("retrieve", "/{dream_id}", documents::retrieve::<Dream>);
    dreams.post("cancel", "/{dream_id}/cancel", cancel);
    dreams.post("archive", "/{dream_id}/archive", archive);
}

requests! {
    struct DreamParams {
        inputs: List<DreamInputParams, 2, 2>,
        model: TextOr<Text<1, 256>, DreamModelParams>,
        instructions: Option<Text<1, 4096>>,
        output_behavior: Option<OutputBehaviorParams>,
    }

    enum DreamInputParams {
        MemoryStore { memory_store_id: String },
        Sessions { session_ids: List<String, 1, 100> },
    }

    struct DreamModelParams { id: Text<1, 256>, speed: Option<Speed> }

    enum OutputBehaviorParams { CreateNew {}, UpdateExisting { memory_store_id: String } }

    struct DreamsQuery { statuses: Vec<DreamStatus>, rest: ArchiveQuery }
}

words! {
    enum DreamStatus { Pending, Running, Completed, Failed, Canceled }
}

replies! {
    #[derive(Clone, Deserialize)]
    struct Dream {
        status: DreamStatus,
        /// One of each type.
        inputs: Vec<DreamInput>,
        model: DreamModel,
        instructions: Option<String>,
        output_behavior: OutputBehavior,
        outputs: Vec<DreamOutput>,
        session_id: Option<SessionId>,
        error: Option<DreamError>,
        usage: Usage,
        ended_at: Option<Timestamp>,
    }

    #[derive(Clone, Deserialize)]
    #[serde(tag = "type")]
    enum DreamInput { MemoryStore { memory_store_id: String }, Sessions { session_ids: Vec<SessionId> } }

    #[derive(Clone, Deserialize)]
    struct DreamModel { id: String, speed: Speed }

    #[derive(Clone, Deserialize)]
    #[serde(tag = "type")]
    enum OutputBehavior { CreateNew, UpdateExisting { memory_store_id: String } }

    #[derive(Clone, Deserialize)]
    #[serde(tag = "type")]
    enum DreamOutput { MemoryStore { memory_store_id: String } }

    #[derive(Clone, Deserialize)]
    struct DreamError { r#type: String, message: String }
}

impl Document for Dream {
    const KIND: Kind = "dream";
}

impl ShownWhole for Dream {}

async fn create(app: App, commit: Commit, body: Unread<DreamParams>) -> Result<Shown<Dream>> {
    let DreamParams { inputs, model, instructions, output_behavior } = body.read()?;
    let id = match model {
        TextOr::Text(id) | TextOr::Object(DreamModelParams { id, speed: None | Some(Speed::Standard) }) => {
            id.0
        }
        TextOr::Object(_) => return Err(Error::invalid("model.speed", "a dream takes only `standard`")),
    };
    let dream = Dream {
        status: DreamStatus::Pending,
        inputs: checked_inputs(&app, inputs.0).await?,
        model: DreamModel { id, speed: Speed::Standard },
        instructions: instructions.map(|text| text.0),
        output_behavior: match output_behavior {
            None | Some(OutputBehaviorParams::CreateNew {}) => OutputBehavior::CreateNew,
            Some(OutputBehaviorParams::UpdateExisting { memory_store_id }) => {
                OutputBehavior::UpdateExisting { memory_store_id }
            }
        },
        outputs: Vec::new(),
        session_id: None,
        error: None,
        usage: Usage::default(),
        ended_at: None,
    };
    if dream.updated_store().is_some_and(|store| store != dream.input_store()) {
        return Err(Error::invalid(
            "output_behavior.memory_store_id",
            "must be the memory store in `inputs`",
        ));
    }
    if !app.services.can_mount() {
        return Err(Error::bad_request(
            "a dream needs a sandbox, and this server runs with `--sandbox none`",
        ));
    }
    let agent = start::agent(&dream);
    app.sessions.check(&agent).map_err(Error::bad_request)?;
    tenants::check_models(&app, &agent).await?;
    let dream = Stored::new(new_id("drm"), dream);
    let job = job::claim(&app, &dream).await?;
    commit.reply(vec![Write::Insert(dream.record.clone()), Write::Insert(job)], dream.shown()).await
}

async fn checked_inputs(app: &App, given: Vec<DreamInputParams>) -> Result<Vec<DreamInput>> {
    if given.iter().filter(|input| matches!(input, DreamInputParams::Sessions { .. })).count() != 1 {
        return Err(Error::invalid("inputs", "must have one `memory_store` and one `sessions`"));
    }
    let mut inputs = Vec::new();
    for (index, input) in given.into_iter().enumerate() {
        inputs.push(match input {
            DreamInputParams::MemoryStore { memory_store_id } => {
                Stored::<MemoryStore>::find_live(app, &memory_store_id).await?;
                DreamInput::MemoryStore { memory_store_id }
            }
            DreamInputParams::Sessions { session_ids: given } => {
                let mut session_ids = Vec::new();
                for text in given.0 {
                    let id = text.parse::<SessionId>().map_err(|_| Error::not_found("session", &text))?;
                    sessions::find(app, id).await?;
                    if session_ids.contains(&id) {
                        let path = format!("inputs[{index}].session_ids");
                        return Err(Error::invalid(&path, format_args!("{id} is listed twice")));
                    }
                    session_ids.push(id);
                }
                session_ids.sort_by_key(|id| id.bits());
                DreamInput::Sessions { session_ids }
            }
        });
    }
    Ok(inputs)
}

async fn list(app: App, Query(query): Query<DreamsQuery>) -> Result<Listing<Shown<Dream>>> {
    let DreamsQuery { statuses, rest } = query;
    let is_wanted = |dream: &Dream| statuses.is_empty() || statuses.contains(&dream.status);
    Ok(documents::page_where(&app, rest.into_records(Dream::KIND)?, is_wanted).await?.shown())
}

/// Its job is left to see the session stop.
async fn cancel(app: App, Id(id): Id, commit: Commit) -> Result<Shown<Dream>> {
    let stored = Stored::<Dream>::find(&app, &id).await?;
    let mut dream = stored.document.clone();
    match dream.status {
        DreamStatus::Canceled => return commit.reply(Vec::new(), stored.shown()).await,
        DreamStatus::Completed | DreamStatus::Failed => {
            return Err(Error::bad_request(format_args!("{id} has ended, so it cannot be canceled")));
        }
        DreamStatus::Pending | DreamStatus::Running => dream.end(DreamStatus::Canceled),
    }
    let mut writes = Vec::new();
    if let Some(session) = dream.session_id
        && let Some((session, state)) = app.sessions.find(session).await?
        && state.status != Status::Terminated
    {
        writes.push(session.sending(vec![Input::new(Event::INTERRUPT)]));
    }
    let stored = stored.with(dream);
    writes.push(Write::Replace(stored.record.clone()));
    commit.reply(writes, stored.shown()).await
}

async fn archive(app: App, Id(id): Id, commit: Commit) -> Result<Shown<Dream>> {
    let mut stored = Stored::<Dream>::find(&app, &id).await?;
    if stored.document.ended_at.is_none() {
        return Err(Error::bad_request(format_args!("{id} has not ended; cancel it first")));
    }
    commit.reply(Vec::from_iter(stored.archive()), stored.shown()).await
}

impl Dream {
    fn input_store(&self) -> &str {
        let store = self.inputs.iter().find_map(|input| match input {
            DreamInput::MemoryStore { memory_store_id } => Some(memory_store_id.as_str()),
            DreamInput::Sessions { .. } => None,
        });
        store.unwrap_or_default()
    }

    fn input_sessions(&self) -> &[SessionId] {
        let sessions = self.inputs.iter().find_map(|input| match input {
            DreamInput::Sessions { session_ids } => Some(session_ids.as_slice()),
            DreamInput::MemoryStore { .. } => None,
        });
        sessions.unwrap_or_default()
    }

    /// The store that it changes in place, if it makes no copy.
    fn updated_store(&self) -> Option<&str> {
        match &self.output_behavior {
            OutputBehavior::CreateNew => None,
            OutputBehavior::UpdateExisting { memory_store_id } => Some(memory_store_id),
        }
    }

    fn end(&mut self, status: DreamStatus) {
        self.status = status;
        self.ended_at = Some(Timestamp::now());
    }

    fn fail(&mut self, error: DreamError) {
        self.end(DreamStatus::Failed);
        self.error = Some(error);
    }
}

impl DreamError {
    fn new(kind: &str, message: impl ToString) -> Self {
        Self { r#type: kind.into(), message: message.to_string() }
    }
}
