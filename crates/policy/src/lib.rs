//! Guardrails and Cedar policies: a tool call goes in, a verdict comes out.
//!
//! Nothing here does I/O, reads a clock or knows of sessions, so the same call always gets the same verdict.

mod cedar;
mod finding;
mod paths;
mod secrets;
mod shell;

use reinsman_protocol::{Action, Builtin, Guardrails, Object};
use serde_json::Value;

pub use cedar::{Cedar, Denial, Error};
pub use finding::{Danger, Finding};
pub use secrets::{Redacted, may_hold_secret, redact_secrets};

use crate::{paths::AllowList, shell::Script};

/// The most findings of one call, which keeps what the model is told short.
const MAX_FINDINGS: usize = 16;

/// What `rails` object to in a call made from `workdir`, an absolute path. Nothing is found twice.
pub fn inspect_call(rails: &Guardrails, tool: &str, input: &Object, workdir: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |finding| {
        if findings.len() < MAX_FINDINGS && !findings.contains(&finding) {
            findings.push(finding);
        }
    };
    if rails.blocked_tools.iter().any(|blocked| blocked == tool) {
        report(Finding::BlockedTool(tool.to_owned()));
    }
    if rails.secrets {
        secrets::kinds_in(input).into_iter().map(Finding::Secret).for_each(&mut report);
    }
    let allowed = rails.paths.as_deref().map(|roots| AllowList::new(roots, workdir));
    if let Some(allowed) = &allowed {
        let named = paths::named_by(tool, input, workdir);
        named.iter().filter(|path| !allowed.contains(path)).map(Finding::outside).for_each(&mut report);
    }
    if Builtin::named(tool).map(Builtin::action) == Some(Action::RunsCommand)
        && (rails.dangerous_bash || allowed.is_some())
        && let Some(command) = input.get("command").and_then(Value::as_str)
    {
        let script = Script::read(command, workdir);
        if rails.dangerous_bash {
            script.dangers().map(Finding::Dangerous).for_each(&mut report);
        }
        if let Some(allowed) = &allowed {
            let outside = script.written().filter(|path| !allowed.lets_shell_write(path));
            outside.map(Finding::outside).for_each(&mut report);
        }
        script.doubt.map(Finding::Unreadable).into_iter().for_each(report);
    }
    findings
}
