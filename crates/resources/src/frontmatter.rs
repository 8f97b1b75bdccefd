//! The header of a `SKILL.md`.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};

pub const MAX_NAME: usize = 64;
pub const MAX_DESCRIPTION: usize = 1024;
const MAX_HEADER: usize = 16 * 1024;

pub struct SkillFile {
    /// If the header has none, the skill goes by the name of its directory.
    pub name: Option<String>,
    pub description: String,
    pub is_for_user_only: bool,
    pub body: String,
}

#[derive(Clone)]
enum Node {
    Text(String),
    Null,
    Collection,
}

/// Why a skill cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSkill(pub(crate) String);

/// Reads the YAML between the two `---` lines that the file begins with, or what was meant for YAML.
pub fn parse(text: &str) -> Result<SkillFile, InvalidSkill> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').trim_start().lines());
    let is_fence = |line: &&str| line.trim_end() == "---";
    let end = lines.iter().skip(1).position(is_fence).filter(|_| lines.first().is_some_and(is_fence));
    let end = 1 + end
        .ok_or_else(|| InvalidSkill("it must begin with a YAML header between two `---` lines".into()))?;
    // YAML does not take the no-break space of pasted text for a space.
    let yaml = lines[1..end].join("\n").replace('\u{a0}', " ");
    if yaml.len() > MAX_HEADER {
        return Err(InvalidSkill(format!("its header is longer than {MAX_HEADER} bytes")));
    }
    let value = |key| match find(&yaml, key) {
        Some(Node::Text(text)) => Some(text),
        Some(Node::Null) => None,
        Some(Node::Collection) | None => loose_value(&yaml, key),
    };
    let one_line = |text: String| Vec::from_iter(text.split_whitespace()).join(" ");
    // A skill is withheld unless the value plainly says otherwise.
    let is_on =
        |value: String| !["", "false", "no", "off", "0"].contains(&value.trim().to_lowercase().as_str());
    Ok(SkillFile {
        name: value("name").map(one_line),
        description: value("description").map(one_line).unwrap_or_default(),
        is_for_user_only: value("disable-model-invocation").is_some_and(is_on),
        body: lines[end + 1..].join("\n").trim().to_owned(),
    })
}

/// The same, with the limits that an upload must keep to.
pub(crate) fn skill_header(text: &str) -> Result<SkillFile, InvalidSkill> {
    let skill = parse(text)?;
    if skill.name.as_ref().is_some_and(|name| !(1..=MAX_NAME).contains(&name.chars().count())) {
        return Err(InvalidSkill(format!("`name` must have 1 to {MAX_NAME} characters")));
    }
    if !(1..=MAX_DESCRIPTION).contains(&skill.description.chars().count()) {
        return Err(InvalidSkill(format!("`description` must have 1 to {MAX_DESCRIPTION} characters")));
    }
    Ok(skill)
}

/// One key's value in a header that is not YAML as a whole: as YAML if it is that alone, and else as it stands.
fn loose_value(header: &str, key: &str) -> Option<String> {
    let mut lines = header.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))?;
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = Vec::from_iter([first.trim_start()].into_iter().chain(more)).join("\n");
    match find(&format!("{key}: {value}"), key) {
        Some(Node::Text(text)) => Some(text),
        _ => Some(value),
    }
}

/// The value of a key at the top, if the text is a YAML mapping.
fn find(yaml: &str, key: &str) -> Option<Node> {
    let (mut depth, mut keys_and_values, mut anchored) = (0, Vec::new(), HashMap::new());
    for event in Parser::new_from_str(yaml) {
        let (node, level) = match event.ok()?.0 {
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && ["", "~", "null", "Null", "NULL"].contains(&&*value);
                let node = if is_null { Node::Null } else { Node::Text(value.into()) };
                anchored.insert(anchor_id, node.clone());
                (node, depth)
            }
            Event::Alias { anchor_id, .. } if depth == 1 => {
                (anchored.get(&anchor_id).cloned().unwrap_or(Node::Collection), depth)
            }
            Event::SequenceStart { .. } if depth == 0 => return None,
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                depth += 1;
                (Node::Collection, depth - 1)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        match level {
            0 if !matches!(node, Node::Collection) => return None,
            1 => keys_and_values.push(node),
            _ => {}
        }
    }
    let entry =
        keys_and_values.chunks_exact(2).find(|entry| matches!(&entry[0], Node::Text(name) if name == key));
    Some(entry.map_or(Node::Null, |entry| entry[1].clone()))
}
