//! An agent's `multiagent`: the agents that it may send work to, pinned to a version when it is saved.

use std::num::NonZeroU32;

use reinsman_protocol::{ADVISOR, Agent, AgentId, Multiagent, Team, TeamForm, TeamSubagents, WorkflowAgents};
use reinsman_request::{Invalid, List, Omittable, TextOr, requests};
use serde::{Deserialize, Serialize};

use super::{
    AgentReference, SavedAgent,
    advisor::{AdvisorModel, AdvisorParams},
};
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
            advisor: Omittable<Option<AdvisorParams>>,
            workflows: Omittable<Option<SubagentsParams>>,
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
        Advisor(AdvisorModel),
    }

    pub(super) enum SwitchParams { Enabled {}, Disabled {} }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Roster {
    form: TeamForm,
    #[serde(flatten)]
    subagents: Members,
    /// An agent that was saved before there were workflows was shown them as disabled, and keeps that.
    #[serde(default)]
    workflows: Members,
    /// Its model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) advisor: Option<String>,
}

/// The agents of one feature, which is disabled if there are none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Members {
    members: Vec<Member>,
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
                let (mut members, mut advisor) = (Vec::new(), None);
                for entry in agents.0 {
                    match entry {
                        TextOr::Object(MemberParams::Advisor(named)) if advisor.is_none() => {
                            advisor = Some(named.model.0)
                        }
                        member => members.push(Member::new(member, own).map_err(|it| it.within("agents"))?),
                    }
                }
                let subagents = Members { members, inline_agents: false };
                Ok(Roster { form: TeamForm::Coordinator, subagents, workflows: Members::default(), advisor })
            }
            Self::Features { subagents, advisor, workflows } => Ok(Roster {
                subagents: before.subagents.merged(subagents, own).map_err(|it| it.within("subagents"))?,
                workflows: before.workflows.merged(workflows, own).map_err(|it| it.within("workflows"))?,
                advisor: advisor.0.map_or(before.advisor, |advisor| advisor?.into_model()),
                form: before.form,
            }),
        }
    }
}

impl Roster {
    const DEFAULT: Self = Self {
        form: TeamForm::Features,
        subagents: Members::DEFAULT,
        workflows: Members::DEFAULT,
        advisor: None,
    };

    /// Checks the members that were just read, and gives each its version.
    pub(super) async fn pin(&mut self, app: &App, own: AgentId) -> Result<()> {
        let kept_name = self.advisor.as_ref().map(|_| ADVISOR);
        self.subagents.pin(app, own, kept_name).await?;
        self.workflows.pin(app, own, kept_name).await
    }

    /// The team of a session whose agent, with its overrides, is `coordinator`.
    pub(super) async fn resolve(&self, app: &App, coordinator: &Agent) -> Result<Option<Team>> {
        let agents = self.workflows.resolve(app, coordinator).await?;
        let workflows = WorkflowAgents { agents, inline_agents: self.workflows.inline_agents };
        let team = Team {
            agents: self.subagents.resolve(app, coordinator).await?,
            inline_agents: self.subagents.inline_agents,
            form: self.form,
            workflows: (!self.workflows.is_empty()).then_some(workflows),
        };
        Ok((team.has_subagents() || team.workflows.is_some() || self.advisor.is_some()).then_some(team))
    }

    pub(super) fn to_public(&self, own_version: u32) -> Multiagent<AgentReference> {
        let Self { form, subagents, workflows, advisor } = self;
        let workflows = TeamSubagents::new(workflows.references(own_version), workflows.inline_agents);
        Multiagent::new(*form, subagents.references(own_version), subagents.inline_agents, workflows)
            .with_advisor(advisor.clone())
    }
}

impl Members {
    const DEFAULT: Self = Self { members: Vec::new(), inline_agents: true };

    fn merged(self, change: Omittable<Option<SubagentsParams>>, own: AgentId) -> Result<Self, Invalid> {
        let (inline_agents, predefined_agents) = match change.0 {
            None => return Ok(self),
            Some(None) => return Ok(Self::DEFAULT),
            Some(Some(SubagentsParams::Disabled {})) => return Ok(Self::default()),
            Some(Some(SubagentsParams::Enabled { inline_agents, predefined_agents })) => {
                (inline_agents, predefined_agents)
            }
        };
        let mut merged = if self.is_empty() { Self::DEFAULT } else { self };
        inline_agents.update(&mut merged.inline_agents, |it| !matches!(it, Some(SwitchParams::Disabled {})));
        if let Some(agents) = predefined_agents.0 {
            let members = agents.unwrap_or_default().0.into_iter().map(|it| Member::new(it, own));
            merged.members =
                members.collect::<Result<_, Invalid>>().map_err(|it| it.within("predefined_agents"))?;
        }
        if merged.is_empty() {
            return Err(Invalid::new(
                "predefined_agents",
                "must name an agent when `inline_agents` is disabled",
            ));
        }
        Ok(merged)
    }

    fn is_empty(&self) -> bool {
        self.members.is_empty() && !self.inline_agents
    }

    async fn pin(&mut self, app: &App, own: AgentId, kept_name: Option<&str>) -> Result<()> {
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
            if kept_name == Some(found.agent.name.as_str()) {
                return refuse(&member.id, "has the name that is kept for the advisor");
            }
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

    async fn resolve(&self, app: &App, coordinator: &Agent) -> Result<Vec<Agent>> {
        let mut agents = Vec::new();
        for member in &self.members {
            agents.push(if member.version.is_some() {
                member.find(app).await?.agent
            } else {
                coordinator.clone()
            });
        }
        Ok(agents)
    }

    fn references(&self, own_version: u32) -> Vec<AgentReference> {
        let reference = |member: &Member| AgentReference {
            id: member.id.clone(),
            version: member.version.or(NonZeroU32::new(own_version)),
        };
        self.members.iter().map(reference).collect()
    }
}

impl Member {
    fn new(params: TextOr<String, MemberParams>, own: AgentId) -> Result<Self, Invalid> {
        let (id, version) = match params {
            TextOr::Text(id) => (id, None),
            TextOr::Object(MemberParams::Agent { id, version }) => (id, version),
            TextOr::Object(MemberParams::Itself {}) => (own.to_string(), None),
            TextOr::Object(MemberParams::Advisor(_)) => {
                let problem =
                    "there is one advisor at most: among a `coordinator`'s `agents`, or else in `advisor`";
                return Err(Invalid::new("", problem));
            }
        };
        Ok(Self { id, version, is_new: true })
    }

    async fn find(&self, app: &App) -> Result<SavedAgent> {
        Ok(Stored::<SavedAgent>::find_live(app, &self.id).await?.at(app, self.version).await?.document)
    }
}
