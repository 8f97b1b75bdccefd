//! What the chat shows of an agent beside its turns.

use std::path::PathBuf;

use reinsman_protocol::{Charge, Place, Session, Status, Undone, Usage};
use serde_json::json;

use crate::{Agent, Builder, Config, Event, Result, builder::NAME, history::IMPORTED, turn::event_of};

/// A session as it is stored now.
#[derive(Default)]
pub struct Standing {
    /// Whether it has had a message.
    pub is_stored: bool,
    /// Whether a turn was cut off, or waits for an answer.
    pub is_unfinished: bool,
    /// All that it has used.
    pub tokens: Usage,
    /// What that cost, in US dollars at list price.
    pub cost: f64,
    /// How many tokens its next request may have.
    pub window_tokens: u64,
}

/// It reads one row, and not the log.
pub async fn standing(agent: &Agent) -> Result<Standing> {
    let (components, session) = agent.components();
    let of_model = || components.live.services().models.facts(&session.agent.model.id).window_tokens;
    let window_tokens = session.agent.harness.context.window_tokens.map_or_else(of_model, u64::from);
    let Some((_, stored)) = components.sessions.find(session.id).await? else {
        return Ok(Standing { window_tokens, ..Standing::default() });
    };
    Ok(Standing {
        is_stored: true,
        is_unfinished: stored.status != Status::Idle || !stored.summary.awaited.is_empty(),
        tokens: stored.summary.spend.tokens,
        cost: stored.summary.spend.cost.dollars(),
        window_tokens,
    })
}

/// The events of the log's last `most` entries that no rewind has undone, and whether there are earlier ones.
pub async fn past_events(agent: &Agent, most: u64) -> Result<(Vec<Event>, bool)> {
    let (components, Session { id, .. }) = agent.components();
    let Some((session, stored)) = components.sessions.find(id).await? else { return Ok((Vec::new(), false)) };
    let from = stored.length.saturating_sub(most);
    let mut entries = Vec::new();
    session.store().scan(id, from..stored.length, |entry| entries.push(entry)).await?;
    let undone = Undone::in_log(&entries);
    let events = entries.iter().filter(|entry| !undone.contains(entry.position)).flat_map(|entry| {
        let logged = entry.is_listed(id).then(|| Event::Logged(entry.to_public(id).into()));
        logged.into_iter().chain(event_of(entry, id, Charge::default()))
    });
    Ok((events.collect(), from > 0))
}

/// Where the agent works, if that is a directory of the user's.
pub fn directory(agent: &Agent) -> Option<PathBuf> {
    if let Place::Directory(directory) = agent.components().1.place { Some(directory) } else { None }
}

/// The names that call a skill when a message begins with `/` and one of them.
pub async fn skill_names(agent: &Agent) -> Vec<String> {
    let (components, session) = agent.components();
    components.live.skill_names(&session).await
}

/// The catalog's models that are still served, and whose provider has a key.
pub fn model_names(agent: &Agent) -> Vec<String> {
    let listed = agent.components().0.live.services().models.list();
    listed.into_iter().filter(|model| !model.is_retired).map(|model| model.name).collect()
}

/// For a new session with the directory, the model, the instructions and the rules that `agent` has now.
pub fn starting_over(builder: Builder, agent: &Agent) -> Builder {
    let builder = directory(agent).into_iter().fold(builder, Builder::directory);
    let old = agent.components().1.agent;
    let effort = old.model.effort.map(|effort| effort.level);
    let kept = Config::of(json!({ "model": old.model.id, "effort": effort, "system": old.system }));
    builder.config(kept).harness(move |harness| *harness = old.harness)
}

/// Whether a person talks to it, as opposed to a sprint's role.
pub fn is_conversation(session: &Session) -> bool {
    [NAME, IMPORTED].contains(&session.agent.name.as_str())
}
