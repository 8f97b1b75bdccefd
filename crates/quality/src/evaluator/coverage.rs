//! Whether a verdict has evidence for everything that was asked.

use std::collections::HashSet;

use super::{Verdict, is_placeholder};

/// The most entries that a rubric's list calls for, since they must fit in one reply.
const MAX_RUBRIC_ITEMS: usize = 50;

/// What a verdict must cover before it can pass.
#[derive(Clone, Debug)]
pub(crate) enum Owed {
    /// Each of these, by its words or its number.
    Criteria(Vec<String>),
    /// So many different entries. A rubric is free text, so its criteria have no exact words.
    Entries(usize),
}

impl Owed {
    /// One entry for each item of the rubric's outermost lists, and at least one.
    pub(crate) fn by_rubric(rubric: &str) -> Self {
        let mut is_fenced = false;
        let prose = rubric.lines().filter(|line| {
            is_fenced ^= line.trim_start().starts_with("```");
            !is_fenced
        });
        let items = prose.filter(|line| list_item(line).is_some());
        let indents = Vec::from_iter(items.map(|line| line.len() - line.trim_start().len()));
        let outermost = indents.iter().min();
        let count = indents.iter().filter(|indent| Some(*indent) == outermost).count();
        Self::Entries(count.clamp(1, MAX_RUBRIC_ITEMS))
    }

    /// The error is for the model.
    pub(crate) fn check(&self, verdict: &Verdict) -> Result<(), String> {
        let proven = verdict.criteria.iter().filter(|entry| !is_placeholder(&entry.evidence));
        let lack = match self {
            Self::Entries(owed) => {
                let given = HashSet::<_>::from_iter(proven.map(|entry| words(&entry.criterion))).len();
                (given < *owed)
                    .then(|| format!("the rubric has at least {owed}, and you gave it for {given}"))
            }
            Self::Criteria(criteria) => {
                let wanted = Vec::from_iter(criteria.iter().map(|criterion| words(criterion)));
                let named = proven.filter_map(|entry| named_by(&entry.criterion, &wanted));
                let named = HashSet::<_>::from_iter(named);
                let lacking = (1..).zip(criteria).filter(|(number, _)| !named.contains(&wanted[number - 1]));
                let list = String::from_iter(lacking.map(|(number, text)| format!("\n{number}. {text}")));
                (!list.is_empty())
                    .then(|| format!("give each its number or its words. These have none:{list}"))
            }
        };
        lack.map_or(Ok(()), |lack| {
            Err(format!("criteria: a pass needs evidence for every criterion; {lack}"))
        })
    }
}

/// The text of a line that is an item of a Markdown list.
pub(crate) fn list_item(line: &str) -> Option<&str> {
    let (mark, text) = line.trim().split_once([' ', '\t'])?;
    let is_number = mark.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u32>().is_ok());
    (is_number || ["-", "*", "+", "•"].contains(&mark)).then(|| text.trim())
}

/// The one of `wanted` that an entry is about. Models drop punctuation, give the number, or keep only a word or two.
fn named_by<'a>(name: &str, wanted: &'a [String]) -> Option<&'a String> {
    let spoken = words(name);
    let quoted = wanted.iter().filter(|criterion| spoken.contains(*criterion));
    let numbered = || {
        let name = name.trim().to_lowercase();
        let name = name.trim_start_matches("criterion").trim_start_matches([' ', '#']);
        let number: usize = name.split(['.', ')', ':']).next()?.trim().parse().ok()?;
        wanted.get(number.checked_sub(1)?)
    };
    let shortened = || {
        let mut fitting = wanted.iter().filter(|criterion| criterion.contains(&spoken));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    quoted.max_by_key(|criterion| criterion.len()).or_else(numbered).or_else(shortened)
}

/// In lower case, each with a space on both sides. Signs that can tell two criteria apart are words too.
fn words(text: &str) -> String {
    let is_gap = |letter: char| letter.is_whitespace() || "`'\"*_.,;:()“”‘’。".contains(letter);
    let text = text.to_lowercase();
    let words = text.split(is_gap).filter(|word| !word.is_empty());
    format!(" {} ", Vec::from_iter(words).join(" "))
}
