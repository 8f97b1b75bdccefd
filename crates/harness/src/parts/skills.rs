//! Skills by name and description. The model opens one by reading its file, and the user by `/name`.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    SkillCard,
    part::{At, Briefing, Part},
    tell,
    text::whole_lines,
};

const MAX_LISTED: usize = 200;
const MAX_LIST_BYTES: u64 = 64 * 1024;
const MAX_BODY_BYTES: u64 = 32 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Skills;

impl Part for Skills {
    // Which skills there are to show depends on the session's repositories too.
    fn instructions(&self, at: At<'_>) -> Option<Briefing> {
        let (listed, unlisted) = offered(at);
        let mut lines = Vec::from_iter(
            listed.iter().map(|card| format!("- {} ({}): {}", card.name, card.path, card.description)),
        );
        if !unlisted.is_empty() {
            lines.push(format!("{} more are not listed. Look in: {}", unlisted.len(), folders(&unlisted)));
        }
        let intro =
            "Skills are instructions for particular jobs. When one fits the task, read its file first.";
        (!lines.is_empty())
            .then(|| Briefing { topic: "Your skills".into(), text: format!("{intro}\n{}", lines.join("\n")) })
    }

    fn briefings(&self, at: At<'_>) -> Vec<Briefing> {
        let mut briefings = Vec::from_iter(called(at).map(|(card, body)| call(at, card, body)));
        let faults = faults(at);
        if !faults.is_empty() {
            briefings.push(Briefing { topic: "Skills with faults".into(), text: faults.join("\n") });
        }
        briefings
    }

    fn warnings(&self, at: At<'_>) -> Vec<String> {
        let mut warnings = faults(at);
        let (listed, unlisted) = offered(at);
        if let Some(first) = unlisted.first() {
            warnings.push(format!(
                "only {} of {} skills fit in the model's list. It is told to look in {} for the others, such as `{}`",
                listed.len(),
                listed.len() + unlisted.len(),
                folders(&unlisted),
                first.name
            ));
        }
        let too_long = called(at).filter(|(_, body)| body.len() > body_room(at));
        warnings.extend(too_long.map(|(card, _)| {
            format!("{} is cut at {} KB. The model is told to read the rest", card.path, body_room(at) / 1024)
        }));
        warnings
    }
}

fn has_workspace_skills(at: At<'_>) -> bool {
    at.config().skills || !at.state.session.resources.is_empty()
}

fn cards(at: At<'_>) -> impl Iterator<Item = &SkillCard> {
    at.world.inbox.surroundings.skills.iter().filter(move |card| match &card.skill_id {
        Some(id) => at.thread.agent.skills.iter().any(|skill| skill.skill_id == *id),
        None => has_workspace_skills(at),
    })
}

fn faults(at: At<'_>) -> Vec<String> {
    if has_workspace_skills(at) { tell::first_few(&at.inbox.surroundings.skill_faults) } else { Vec::new() }
}

/// The skills that the model may choose: those that fit in about an eighth of its window, and the others.
fn offered(at: At<'_>) -> (Vec<&SkillCard>, Vec<&SkillCard>) {
    let mut listed = Vec::from_iter(cards(at).filter(|card| !card.is_for_user_only));
    if listed.is_empty() {
        return Default::default();
    }
    let capacity = (at.own_window() / 2).min(MAX_LIST_BYTES) as usize;
    let mut used = 0;
    let fitting = listed.iter().take(MAX_LISTED).take_while(|card| {
        used += card.name.len() + card.path.len() + card.description.len();
        // Stored skills come first, and the agent has asked for each.
        used <= capacity || card.skill_id.is_some()
    });
    let fitting = fitting.count();
    let unlisted = listed.split_off(fitting);
    (listed, unlisted)
}

/// The folders that hold these skills' folders.
fn folders(cards: &[&SkillCard]) -> String {
    let folders = cards.iter().filter_map(|card| Path::new(&card.path).ancestors().nth(2)?.to_str());
    let folders = Vec::from_iter(BTreeSet::from_iter(folders).into_iter().map(str::to_owned));
    tell::first_few(&folders).join(", ")
}

/// The user speaks only to the primary thread.
fn called(at: At<'_>) -> impl Iterator<Item = (&SkillCard, &str)> {
    cards(at)
        .filter(move |_| at.thread.parent.is_none())
        .filter_map(|card| Some((card, card.body.as_deref()?)))
}

fn body_room(at: At<'_>) -> usize {
    at.own_window().min(MAX_BODY_BYTES) as usize
}

fn call(at: At<'_>, SkillCard { name, path, .. }: &SkillCard, body: &str) -> Briefing {
    let shown = whole_lines(body, body_room(at));
    let mut text = format!("A message of the user's that begins with /{name} asks you to follow it.");
    if body.contains("$ARGUMENTS") {
        text += " $ARGUMENTS stands for the rest of that message.";
    }
    text += &format!("\n\n{}", shown.trim_end());
    if shown.len() < body.len() {
        text += &format!("\n[Cut here. Read {path} for the rest.]");
    }
    Briefing { topic: format!("The skill {name}, from {path}"), text }
}
