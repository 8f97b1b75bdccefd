//! Which of a server's tools its entry lets the agent use.

/// Names, in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    /// A tool must be in each of these lists.
    pub included: Vec<Vec<String>>,
    pub excluded: Vec<String>,
}

impl ToolFilter {
    pub fn allows(&self, tool: &str) -> bool {
        let lists = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, tool));
        self.included.iter().all(|patterns| lists(patterns)) && !lists(&self.excluded)
    }
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
