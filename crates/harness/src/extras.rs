//! How the model is offered a session's extra environments, and how its choice is read.

use reinsman_protocol::{ENVIRONMENT_ARGUMENT, MAIN_ENVIRONMENT, Object, Session, ToolSpec};
use serde_json::{Value, json};

/// Adds the choice to a tool that runs in a sandbox.
pub(crate) fn offer(session: &Session, spec: &mut ToolSpec) {
    if !session.extra_environments.is_empty() {
        let description = format!("Where to run. By default `{MAIN_ENVIRONMENT}`.");
        spec.input_schema["properties"][ENVIRONMENT_ARGUMENT] =
            json!({ "type": "string", "enum": names(session), "description": description });
    }
}

/// The extra environment that a call names, if any. One that the session lacks must not turn into `main`.
pub(crate) fn chosen(session: &Session, input: &Object) -> Result<Option<String>, String> {
    match input.get(ENVIRONMENT_ARGUMENT) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(name)) if names(session).contains(&name.as_str()) => {
            Ok(Some(name.clone()).filter(|name| name != MAIN_ENVIRONMENT))
        }
        Some(_) => Err(format!(
            "harness: this call was not run, because `{ENVIRONMENT_ARGUMENT}` must be one of: {}.",
            names(session).join(", ")
        )),
    }
}

pub(crate) fn describe(session: &Session) -> Option<String> {
    let lines = Vec::from_iter(session.extra_environments.iter().map(|extra| match &extra.description {
        Some(description) => format!("- {}: {description}", extra.name),
        None => format!("- {}", extra.name),
    }));
    (!lines.is_empty()).then(|| {
        format!(
            "Besides `{MAIN_ENVIRONMENT}`, you can run a call in one of these environments. Each is a separate \
             machine, with its own files, shell, packages and network. Only `{MAIN_ENVIRONMENT}` has the user's \
             files and gives them outputs, so keep what matters there.\n{}",
            lines.join("\n")
        )
    })
}

fn names(session: &Session) -> Vec<&str> {
    let extras = session.extra_environments.iter().map(|extra| extra.name.as_str());
    [MAIN_ENVIRONMENT].into_iter().chain(extras).collect()
}
