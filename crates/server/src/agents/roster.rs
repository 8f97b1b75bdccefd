//! An agent's `multiagent`: the agents that it may send work to, pinned to a version when it is saved.

use std::num::NonZeroU32;

use reinsman_protocol::{Agent, AgentId, Team, TeamForm};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::SavedAgent;
use crate::{
    App,
    documents::Stored,
    http::{Error, Field, Fields, Result},
};

const MAX_MEMBERS: usize = 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Roster {
    form: TeamForm,
    members: Vec<Member>,
    /// With this off and no members, subagents are disabled.
    inline_agents: bool,
}

/// Once pinned, only the agent itself has no version.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    id: String,
    version: Option<NonZeroU32>,
    /// Whether it came with the request in hand.
    #[serde(skip)]
    is_new: bool,
}

impl Roster {
    const DEFAULT: Self = Self { form: TeamForm::Features, members: Vec::new(), inline_agents: true };

    /// The second form is merged into one that was there `before`, level by level.
    pub(super) fn read(fields: &mut Fields, own: AgentId, before: Option<Self>) -> Result<Self> {
        if fields.kind(&["coordinator", "multiagent_20261001"])? == "coordinator" {
            let members = fields.take("agents").list(1..=MAX_MEMBERS, |it| member(it, own))?;
            return Ok(Self { form: TeamForm::Coordinator, members, inline_agents: false });
        }
        for (name, what) in [("advisor", "advisors"), ("workflows", "workflows")] {
            let refuse =
                |it: &mut Fields| if is_enabled(it)? { Err(it.unsupported("type", what)) } else { Ok(()) };
            fields.take(name).optional(|it| it.object(refuse))?;
        }
        let mut roster = before.filter(|before| before.form == TeamForm::Features).unwrap_or(Self::DEFAULT);
        let before = roster.clone();
        fields.take("subagents").update(&mut roster, |it| {
            Ok(it.optional(|it| it.object(|it| before.with_subagents(it, own)))?.unwrap_or(Self::DEFAULT))
        })?;
        Ok(roster)
    }

    fn with_subagents(self, fields: &mut Fields, own: AgentId) -> Result<Self> {
        if !is_enabled(fields)? {
            return Ok(Self { inline_agents: false, ..Self::DEFAULT });
        }
        let mut roster = if self.is_empty() { Self::DEFAULT } else { self };
        let inline = |field: Field| Ok(field.optional(|it| it.object(is_enabled))?.unwrap_or(true));
        fields.take("inline_agents").update(&mut roster.inline_agents, inline)?;
        let members = |field: Field| field.list(0..=MAX_MEMBERS, |it| member(it, own));
        fields.take("predefined_agents").update(&mut roster.members, members)?;
        if roster.is_empty() {
            return Err(
                fields.invalid("predefined_agents", "must name an agent when `inline_agents` is disabled")
            );
        }
        Ok(roster)
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty() && !self.inline_agents
    }

    /// Checks the members that were just read, and gives each its version.
    pub(super) async fn pin(&mut self, app: &App, own: AgentId) -> Result<()> {
        let refuse = |id: &str, problem| Err(Error::invalid("multiagent", format_args!("{id} {problem}")));
        let mut seen = std::collections::HashSet::new();
        for member in &mut self.members {
            if !seen.insert(member.id.clone()) {
                return refuse(&member.id, "is listed twice");
            }
            if !std::mem::take(&mut member.is_new) {
                continue;
            }
            // A client may send back what it read, in which the agent itself has a version.
            if member.id == own.to_string() {
                member.version = None;
                continue;
            }
            let found = member.find(app).await?;
            if found.multiagent.is_some() {
                return refuse(&member.id, "has a `multiagent` of its own, and teams are one level deep");
            }
            if found.agent.harness.kind.is_guest() {
                return refuse(&member.id, "must have the native harness to be in a team");
            }
            member.version = NonZeroU32::new(found.agent.version);
        }
        Ok(())
    }

    /// The team of a session whose agent, with its overrides, is `coordinator`.
    pub(super) async fn resolve(&self, app: &App, coordinator: &Agent) -> Result<Option<Team>> {
        let mut agents = Vec::new();
        for member in &self.members {
            agents.push(if member.version.is_some() {
                member.find(app).await?.agent
            } else {
                coordinator.clone()
            });
        }
        Ok((!self.is_empty()).then_some(Team { agents, inline_agents: self.inline_agents, form: self.form }))
    }

    pub(super) fn to_public(&self, own_version: u32) -> Value {
        let reference = |Member { id, version, .. }: &Member| json!({ "type": "agent", "id": id, "version": version.map_or(own_version, NonZeroU32::get) });
        self.form.to_public(self.members.iter().map(reference).collect(), self.inline_agents)
    }
}

impl Member {
    async fn find(&self, app: &App) -> Result<SavedAgent> {
        Ok(Stored::<SavedAgent>::find_live(app, &self.id).await?.at(app, self.version).await?.document)
    }
}

fn member(field: Field, own: AgentId) -> Result<Member> {
    let (id, version) = if field.is_text() {
        (field.parse()?, None)
    } else {
        field.object(|fields| match fields.kind(&["agent", "self", "advisor"])? {
            "agent" => Ok((fields.take("id").parse()?, fields.take("version").parse()?)),
            "self" => Ok((own.to_string(), None)),
            _ => Err(fields.unsupported("type", "advisors")),
        })?
    };
    Ok(Member { id, version, is_new: true })
}

fn is_enabled(fields: &mut Fields) -> Result<bool> {
    Ok(fields.kind(&["enabled", "disabled"])? == "enabled")
}
