//! The code of each part that [`PartName`] lists.

pub(crate) mod advisor;
pub(crate) mod context;
mod contract;
mod corrections;
mod environment;
mod fallback;
mod guardrails;
pub(crate) mod hooks;
mod interventions;
pub(crate) mod lazy_tools;
mod memory;
mod mounts;
mod outcomes;
mod pauses;
mod repair;
mod repetition;
pub(crate) mod scripts;
mod skills;
mod subagents;
pub(crate) mod team;
mod todos;
mod url_sources;
pub(crate) mod workflows;

use reinsman_protocol::PartName;

use crate::part::Part;

/// One of each, in the order of [`PartName::ALL`].
pub(crate) fn all() -> Vec<Box<dyn Part>> {
    PartName::ALL.iter().copied().map(new).collect()
}

fn new(name: PartName) -> Box<dyn Part> {
    match name {
        PartName::Contract => Box::new(contract::Contract),
        PartName::Pauses => Box::<pauses::Pauses>::default(),
        PartName::Corrections => Box::<corrections::Corrections>::default(),
        PartName::Repetition => Box::<repetition::Repetition>::default(),
        PartName::Environment => Box::new(environment::Environment),
        PartName::Mounts => Box::<mounts::Mounts>::default(),
        PartName::Skills => Box::new(skills::Skills),
        PartName::Todos => Box::<todos::Todos>::default(),
        PartName::LazyTools => Box::<lazy_tools::LazyTools>::default(),
        PartName::Subagents => Box::<subagents::Subagents>::default(),
        PartName::Team => Box::new(team::Team),
        PartName::Scripts => Box::new(scripts::Scripts),
        PartName::Workflows => Box::new(workflows::Workflows),
        PartName::Advisor => Box::<advisor::Advisor>::default(),
        PartName::UrlSources => Box::new(url_sources::UrlSources),
        PartName::Guardrails => Box::new(guardrails::Guardrails),
        PartName::Interventions => Box::<interventions::Interventions>::default(),
        PartName::Hooks => Box::<hooks::Hooks>::default(),
        PartName::Repair => Box::new(repair::Repair),
        PartName::Context => Box::<context::Context>::default(),
        PartName::Outcomes => Box::new(outcomes::Outcomes),
        PartName::Memory => Box::<memory::Memory>::default(),
        PartName::Fallback => Box::new(fallback::Fallback),
    }
}
