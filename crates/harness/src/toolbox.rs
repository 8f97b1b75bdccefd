//! The tools that a thread's model is offered, each under a legal name of its own.

use std::{collections::HashMap, sync::Arc};

use reinsman_protocol::{Access, Builtin, Policy, Tool, ToolSpec};
use serde_json::{Value, json};

use crate::{extras, part::At, state::Target, text::legal_name, tool_list::ToolList};

pub(crate) struct Toolbox {
    pub specs: Arc<[ToolSpec]>,
    /// Those that a part keeps out of the prompt. A call to one is still judged like any other.
    pub hidden: Vec<ToolSpec>,
    offers: HashMap<String, Offer>,
}

/// What stands behind a name that the model may call.
pub(crate) struct Offer {
    /// The tool's own name.
    pub name: String,
    pub target: Target,
    pub policy: Policy,
}

impl Toolbox {
    pub(crate) fn new(at: At<'_>) -> Self {
        let mut collected = Collected::default();
        for tool in &at.thread.agent.tools {
            match tool {
                Tool::Builtin(toolset) => {
                    let works = |tool: &Builtin| match tool {
                        Builtin::WebSearch => at.host.can_search(at.model(), &at.state.session.place),
                        Builtin::WebFetch => at.host.can_fetch(&at.state.session),
                        // A program in the sandbox brings its own.
                        _ => !(tool.runs_in_sandbox() && at.config().kind.is_program()),
                    };
                    for tool in Builtin::ALL.into_iter().filter(works) {
                        let mut spec =
                            tool_spec(tool.name(), tool.description(), tool.properties(), tool.required());
                        if tool.runs_in_sandbox() {
                            extras::offer(&at.state.session, &mut spec);
                        }
                        collected.add(tool.name(), spec, Target::from(tool), toolset.access(tool));
                    }
                }
                Tool::Custom(custom) => {
                    let spec = ToolSpec::new(&custom.name, &custom.description, custom.input_schema.clone());
                    let permission_policy = custom.permission_policy.unwrap_or(Policy::AlwaysAllow);
                    let access = Access { enabled: true, permission_policy };
                    collected.add(&custom.name, spec, Target::Client, access);
                }
                Tool::Mcp(toolset) => {
                    let server = &toolset.mcp_server_name;
                    for spec in at.state.mcp.get(server).iter().flat_map(|listing| &listing.tools) {
                        let name = format!("mcp__{server}__{}", spec.name);
                        let access = toolset.access(&spec.name);
                        collected.add(&name, spec.clone(), Target::Mcp { server: server.clone() }, access);
                    }
                }
            }
        }
        for spec in at.thread.parts().flat_map(|part| part.tools(at)) {
            collected.add(&spec.name.clone(), spec, Target::Part, Access::default());
        }
        let Collected { specs, offers } = collected;
        let is_hidden =
            |spec: &ToolSpec| at.thread.parts().any(|part| part.hides(at, &spec.name, &offers[&spec.name]));
        let (hidden, specs): (Vec<_>, Vec<_>) = specs.into_iter().partition(is_hidden);
        Self { specs: ToolList::of(&specs).specs, hidden, offers }
    }

    pub(crate) fn find(&self, called_as: &str) -> Option<&Offer> {
        self.offers.get(called_as)
    }

    pub(crate) fn spec(&self, called_as: &str) -> Option<&ToolSpec> {
        self.specs.iter().chain(&self.hidden).find(|spec| spec.name == called_as)
    }
}

pub(crate) fn weight(specs: &[ToolSpec]) -> u64 {
    serde_json::to_vec(specs).map_or(0, |json| json.len() as u64)
}

#[derive(Default)]
struct Collected {
    specs: Vec<ToolSpec>,
    offers: HashMap<String, Offer>,
}

impl Collected {
    fn add(&mut self, wanted_name: &str, spec: ToolSpec, target: Target, access: Access) {
        if !access.enabled {
            return;
        }
        let mut names = (2..).map(|number| legal_name(&format!("{wanted_name}_{number}")));
        let mut name = legal_name(wanted_name);
        while self.offers.contains_key(&name) {
            name = names.next().expect("there are more numbers than tools");
        }
        self.offers.insert(name.clone(), Offer { name: spec.name, target, policy: access.permission_policy });
        self.specs.push(ToolSpec::new(name, spec.description, spec.input_schema));
    }
}

pub(crate) fn tool_spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    ToolSpec::new(name, description, schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
