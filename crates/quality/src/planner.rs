//! The planner, which can only read, and the contract that it writes.

use reinsman_protocol::{Object, Preset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::role::{Submission, parse};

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
        let mut contract: Self = parse(input)?;
        for list in [&mut contract.steps, &mut contract.criteria] {
            list.retain(|item| !item.trim().is_empty());
        }
        if contract.criteria.is_empty() {
            Err("criteria: there must be at least one".into())
        } else {
            Ok(contract)
        }
    }
}

/// A titled list for a prompt, or nothing if it has no items.
pub(crate) fn section(title: &str, items: &[String]) -> String {
    let list = String::from_iter(items.iter().map(|item| format!("- {item}\n")));
    if items.is_empty() { list } else { format!("\n## {title}\n{list}") }
}
