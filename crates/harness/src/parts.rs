//! The parts that an agent's `harness` object switches on, in the order in which they are asked.

mod context;
mod contract;
mod corrections;
mod environment;
mod fallback;
mod guardrails;
mod interventions;
pub(crate) mod lazy_tools;
mod memory;
mod mounts;
mod outcomes;
mod pauses;
mod repair;
mod repetition;
mod skills;
mod subagents;
pub(crate) mod team;
mod todos;
mod url_sources;

use crate::part::Part;

pub(crate) fn all() -> Vec<Box<dyn Part>> {
    vec![
        Box::new(contract::Contract),
        Box::<pauses::Pauses>::default(),
        Box::<corrections::Corrections>::default(),
        Box::<repetition::Repetition>::default(),
        Box::new(environment::Environment),
        Box::<mounts::Mounts>::default(),
        Box::new(skills::Skills),
        Box::<todos::Todos>::default(),
        Box::<lazy_tools::LazyTools>::default(),
        Box::<subagents::Subagents>::default(),
        Box::new(team::Team),
        Box::new(url_sources::UrlSources),
        Box::new(guardrails::Guardrails),
        Box::<interventions::Interventions>::default(),
        Box::new(repair::Repair),
        Box::<context::Context>::default(),
        Box::new(outcomes::Outcomes),
        Box::<memory::Memory>::default(),
        Box::new(fallback::Fallback),
    ]
}
