//! An agent's `multiagent`: the agents that it may send work to, pinned to a version when it is saved.

use std::num::NonZeroU32;

use reinsman_protocol::{Agent, AgentId, Multiagent, Team, TeamForm};
use reinsman_request::{Invalid, List, Omittable, TextOr, requests, unsupported};
use serde::{Deserialize, Serialize};

use super::{AgentReference, SavedAgent};
use crate::{
    App,
    documents::Stored,
    http::{Error, Result},
};

const MAX_MEMBERS: usize = 20;

requests! {
    pub(super) enum MultiagentParams {
        Coordinator { agents: List<TextOr<String, MemberParams>, 1, MAX_MEMBERS> },
        #[name = "multiagent_20261001"]
        Features {
            subagents: Omittable<Option<SubagentsParams>>,
            _advisor: Option<AdvisorParams>,
            _workflows: Option<WorkflowsParams>,
        },
    }

    pub(super) enum SubagentsParams {
        Enabled {
            inline_agents: Omittable<Option<SwitchParams>>,
            predefined_agents: Omittable<Option<List<TextOr<String, MemberParams>, 0, MAX_MEMBERS>>>,
        },
        Disabled {},
    }

    pub(super) enum MemberParams {
        Agent { id: String, version: Option<NonZeroU32> },
        #[name = "self"]
        Itself {},
        Advisor(Advisors),
    }

    pub(super) enum SwitchParams { Enabled {}, Disabled {} }

    pub(super) enum AdvisorParams { Enabled(Advisors), Disabled {} }

    pub(super) enum WorkflowsParams { Enabled(Workflows), Disabled {} }
}

unsupported!(pub(super) Advisors, "advisors");
unsupported!(pub(super) Workflows, "workflows");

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

impl MultiagentParams {
    /// The second form is merged into one that was there `before`, level by level.
    pub(super) fn into_roster(self, own: AgentId, before: Option<Roster>) -> Result<Roster, Invalid> {
        let before = before.filter(|before| before.form == TeamForm::Features).unwrap_or(Roster::DEFAULT);
        match self {
            Self::Coordinator { agents } => {
                let members = agents.map(|member| Member::new(member, own));
                Ok(Roster { form: TeamForm::Coordinator, members, inline_agents: false })
            }
            Self::Features { subagents, .. } => match subagents.0 {
                None => Ok(before),
                Some(None) => Ok(Roster::DEFAULT),
                Some(Some(subagents)) => before.with_subagents(subagents, own),
            },
        }
    }
}

impl Roster {
    const DEFAULT: Self = Self { form: TeamForm::Features, members: Vec::new(), inline_agents: true };

    fn with_subagents(self, subagents: SubagentsParams, own: AgentId) -> Result<Self, Invalid> {
        let SubagentsParams::Enabled { inline_agents, predefined_agents } = subagents else {
            return Ok(Self { inline_agents: false, ..Self::DEFAULT });
        };
        let mut roster = if self.is_empty() { Self::DEFAULT } else { self };
        inline_agents.update(&mut roster.inline_agents, |it| !matches!(it, Some(SwitchParams::Disabled {})));
        predefined_agents
            .update(&mut roster.members, |it| it.unwrap_or_default().map(|it| Member::new(it, own)));
        if roster.is_empty() {
            let problem = "must name an agent when `inline_agents` is disabled";
            return Err(Invalid::new("subagents.predefined_agents", problem));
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
            if found.agent.harness.kind.is_outside() {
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

    pub(super) fn to_public(&self, own_version: u32) -> Multiagent<AgentReference> {
        let reference = |member: &Member| AgentReference {
            id: member.id.clone(),
            version: member.version.or(NonZeroU32::new(own_version)),
        };
        Multiagent::new(self.form, self.members.iter().map(reference).collect(), self.inline_agents)
    }
}

impl Member {
    fn new(params: TextOr<String, MemberParams>, own: AgentId) -> Self {
        let (id, version) = match params {
            TextOr::Text(id) => (id, None),
            TextOr::Object(MemberParams::Agent { id, version }) => (id, version),
            TextOr::Object(MemberParams::Itself {}) => (own.to_string(), None),
        };
        Self { id, version, is_new: true }
    }

    async fn find(&self, app: &App) -> Result<SavedAgent> {
        Ok(Stored::<SavedAgent>::find_live(app, &self.id).await?.at(app, self.version).await?.document)
    }
}
