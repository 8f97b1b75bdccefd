//! The library's values as the packages get them. Their types name the same fields.

use std::path::Path;

use reinsman::{Answer, Call, Change, Error, Event, Rewound, Subject};
use serde_json::{Value, json};

use crate::run::stop_name;

pub(super) fn event(event: &Event) -> Option<Value> {
    let notice = |kind: &str, text: String| json!({ "type": "notice", "kind": kind, "text": text });
    Some(match event {
        Event::Text(text) => json!({ "type": "text", "text": text }),
        Event::Message(text) => json!({ "type": "message", "text": text }),
        Event::Call(it) => call(it),
        Event::Output { call_id, text, .. } => json!({ "type": "output", "call_id": call_id, "text": text }),
        Event::Result { call_id, text, is_error, .. } => {
            json!({ "type": "result", "call_id": call_id, "text": text, "is_error": is_error })
        }
        Event::Usage { tokens, cost, .. } => json!({ "type": "usage", "tokens": tokens, "cost": cost }),
        Event::Logged(event) => json!({ "type": "logged", "event": event }),
        Event::Warning(text) => notice("warning", text.clone()),
        Event::Retrying(wait) => notice("retrying", format!("Trying again in {:.1} s.", wait.as_secs_f64())),
        Event::Phase(name) => notice("phase", name.clone()),
        Event::Compacted => notice("compacted", "The conversation was compacted.".into()),
        Event::Remembered(notes) => notice("remembered", notes.join("\n")),
        Event::Downloading { file, done, total, .. } => {
            notice("downloading", format!("Downloading {file}: {done} of {total} bytes"))
        }
        Event::Starting(model) => notice("starting", format!("Starting {model}")),
        _ => return None,
    })
}

fn call(Call { id, tool, server, input, by_subagent, .. }: &Call) -> Value {
    json!({ "type": "call", "id": id, "tool": tool, "server": server, "input": input, "by_subagent": by_subagent })
}

pub(super) fn subject(subject: &Subject) -> Value {
    let (call, host, reason) = match subject {
        Subject::Call { call: it, reason, .. } => (Some(call(it)), None, &**reason),
        Subject::Host(host) => (None, Some(host), "This host is not listed."),
        _ => (None, None, "This needs approval."),
    };
    json!({ "call": call, "host": host, "reason": reason })
}

pub(super) fn answer((output, Answer { text, stop, tokens, cost, .. }): (Value, Answer)) -> Value {
    json!({ "type": "answer", "text": text, "output": output, "stop": stop_name(stop), "tokens": tokens, "cost": cost })
}

pub(super) fn rewound(Rewound { changes, not_restored, remarks, outside_effects, .. }: Rewound) -> Value {
    let changes = changes.iter().map(|change| {
        let kind = match change {
            Change::Added(_) => "added",
            Change::Removed(_) => "removed",
            Change::Lost(_) => "lost",
            _ => "modified",
        };
        json!({ "kind": kind, "path": change.path().to_string_lossy() })
    });
    json!({
        "changes": Value::from_iter(changes),
        "not_restored": paths(&not_restored),
        "remarks": remarks,
        "outside_effects": outside_effects,
    })
}

pub(super) fn error(error: &Error) -> Value {
    let kind = match error {
        Error::Invalid(_) => "invalid",
        Error::Clash(_) => "clash",
        Error::Model(_) => "model",
        Error::Store(_) => "store",
        Error::NoResult(_) => "no_result",
        Error::Stopped(_) => "stopped",
        _ => "session",
    };
    json!({ "kind": kind, "message": error.to_string() })
}

/// A path need not be UTF-8, and JSON must.
fn paths(paths: &[impl AsRef<Path>]) -> Value {
    paths.iter().map(|path| path.as_ref().to_string_lossy()).collect()
}
