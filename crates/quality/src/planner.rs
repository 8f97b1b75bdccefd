//! The planner, which can only read, and the contract that it writes.

use std::{fmt, str::FromStr};

use reinsman_protocol::{Object, Preset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    evaluator::list_item,
    role::{Submission, parse},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    pub steps: Vec<String>,
    /// What must be true of the finished work.
    pub criteria: Vec<String>,
}

impl Submission for Contract {
    const ROLE: &str = "planner";
    const PRESET: Preset = Preset::Planner;
    const INSTRUCTIONS: &str = "\
You plan work that another agent will do and a third will judge. You can read, and change nothing.
Look at the working directory, then call submit_contract.
- Steps say what to build, and leave the details to the builder.
- Each criterion can be verified from the files alone, by running or reading something.
- Cover the whole goal, and add nothing to it.";
    const MAY_USE_WEB: bool = true;
    const TOOL: &str = "submit_contract";

    fn schema() -> Value {
        let list = |description| json!({ "type": "array", "items": { "type": "string" }, "description": description });
        json!({
            "type": "object",
            "properties": {
                "steps": list("What to do, in order."),
                "criteria": list("What must be true of the finished work. At least one."),
            },
            "required": ["steps", "criteria"],
        })
    }

    fn read(input: &Object) -> Result<Self, String> {
        parse::<Self>(input)?.tidied()
    }
}

/// As Markdown, for a person to edit.
impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |items: &[String]| {
            String::from_iter(items.iter().map(|it| format!("- {}\n", it.trim().replace('\n', "\n  "))))
        };
        write!(f, "## Steps\n\n{}\n## Criteria\n\n{}", list(&self.steps), list(&self.criteria))
    }
}

impl FromStr for Contract {
    type Err = String;

    /// Reads that Markdown, or JSON. No line is passed over, since it might have been meant as a criterion.
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('{') {
            return Self::read(&serde_json::from_str(text).map_err(|error| error.to_string())?);
        }
        let mut lists = [Vec::<String>::new(), Vec::new()];
        let mut open = None;
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let heading = line.starts_with('#').then(|| line.to_lowercase());
            let list = open.map(|index: usize| &mut lists[index]);
            match (heading, list_item(line), list) {
                (Some(heading), ..) if heading.contains("criteria") => open = Some(1),
                (Some(heading), ..) if heading.contains("steps") => open = Some(0),
                (Some(_), _, None) => {}
                (None, Some(item), Some(list)) if list.is_empty() || !line.starts_with([' ', '\t']) => {
                    list.push(item.into())
                }
                (None, _, Some(list)) if !list.is_empty() => {
                    list.last_mut().into_iter().for_each(|item| *item += &format!("\n{}", line.trim()));
                }
                _ => {
                    return Err(format!(
                        "line {number}: expected `## Steps`, `## Criteria`, or a list under one"
                    ));
                }
            }
        }
        let [steps, criteria] = lists;
        Self { steps, criteria }.tidied()
    }
}

impl Contract {
    fn tidied(mut self) -> Result<Self, String> {
        for list in [&mut self.steps, &mut self.criteria] {
            list.retain(|item| !item.trim().is_empty());
        }
        if self.criteria.is_empty() { Err("criteria: there must be at least one".into()) } else { Ok(self) }
    }
}

/// A titled list for a prompt, or nothing if it has no items.
pub(crate) fn section(title: &str, items: &[String]) -> String {
    let list = String::from_iter(items.iter().map(|item| format!("- {item}\n")));
    if items.is_empty() { list } else { format!("\n## {title}\n{list}") }
}
