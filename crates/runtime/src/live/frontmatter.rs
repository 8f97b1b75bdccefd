//! The header of a `SKILL.md`.

use serde::Deserialize;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const MAX_HEADER: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct SkillHeader {
    /// If the header has none, the skill goes by the name of its directory.
    pub name: Option<String>,
    pub description: String,
}

/// Reads the YAML between the two `---` lines that the file begins with.
pub(super) fn skill_header(text: &str) -> Result<SkillHeader, String> {
    // YAML does not take the no-break space of pasted text for a space.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Err("it must begin with a YAML header between two `---` lines".into());
    }
    let yaml = Vec::from_iter(lines.take_while(|line| !is_fence(line))).join("\n");
    if yaml.len() > MAX_HEADER {
        return Err(format!("its header is longer than {MAX_HEADER} bytes"));
    }
    let header: SkillHeader =
        serde_saphyr::from_str(&yaml).map_err(|error| format!("its header is invalid: {error}"))?;
    let one_line = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let (name, description) = (header.name.as_deref().map(one_line), one_line(&header.description));
    if name.as_ref().is_some_and(|name| !(1..=MAX_NAME).contains(&name.chars().count())) {
        return Err(format!("`name` must have 1 to {MAX_NAME} characters"));
    }
    if !(1..=MAX_DESCRIPTION).contains(&description.chars().count()) {
        return Err(format!("`description` must have 1 to {MAX_DESCRIPTION} characters"));
    }
    Ok(SkillHeader { name, description })
}
