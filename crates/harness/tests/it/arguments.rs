//! A call's arguments, held against its tool's schema.

use reinsman_protocol::*;
use serde_json::{Value, json};

use crate::rig::*;

fn after_call(harness: Value, name: &str, input: Value) -> Rig {
    let mut rig = Rig::new(agent(harness), in_turn([reply([call(name, input)])]));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    rig
}

#[test]
fn an_unknown_argument_is_named_with_the_known_ones_and_nothing_runs() {
    let todos = json!({ "todos": [{ "content": "a", "status": "pending", "priority": 1 }] });
    for (tool, input, unknown, known) in [
        ("read", json!({ "file_path": "a", "offset": 6, "limit": 1 }), "`offset`, `limit`", "`view_range`"),
        ("web_fetch", json!({ "url": "https://a.test", "raw": true }), "`raw`", "`prompt`"),
        ("todo_write", todos, "`priority`", "`status`"),
    ] {
        let rig = after_call(json!({ "todos": true }), tool, input);
        let result = &rig.results()[0];
        assert!(
            result.starts_with("error") && result.contains(unknown) && result.contains(known),
            "{result}"
        );
        assert!(rig.executed.is_empty());
    }
}

#[test]
fn a_value_that_spells_the_schema_s_type_is_given_that_type() {
    for (tool, written, ran) in [
        (
            "bash",
            json!({ "timeout_ms": "5000", "restart": "True" }),
            json!({ "timeout_ms": 5000, "restart": true }),
        ),
        ("bash", json!({ "command": "5", "timeout_ms": 5e3 }), json!({ "command": "5", "timeout_ms": 5000 })),
        ("read", json!({ "view_range": "[1, \"-1\"]" }), json!({ "view_range": [1, -1] })),
        (
            "grep",
            json!({ "pattern": 404, "context": "a few" }),
            json!({ "pattern": "404", "context": "a few" }),
        ),
        ("grep", json!({ "pattern": 1.5, "context": "1.5" }), json!({ "pattern": 1.5, "context": "1.5" })),
    ] {
        assert_eq!(after_call(json!({}), tool, written).results(), [format!("ran {ran}")]);
    }
}

#[test]
fn the_harness_s_own_tools_follow_the_same_rule() {
    let todos = json!([{ "content": "add tests", "status": "pending" }]).to_string();
    let rig = after_call(json!({ "todos": true }), "todo_write", json!({ "todos": todos }));
    assert!(rig.results()[0].starts_with("Saved."));
}

#[test]
fn the_log_has_what_ran_and_the_model_is_shown_what_it_wrote() {
    let written = json!({ "command": "ls", "timeout_ms": "5000" });
    let rig = after_call(json!({}), "bash", written);
    let logged = rig.log.iter().find_map(|entry| entry.event.as_tool_use()).unwrap();
    assert_eq!(logged.input["timeout_ms"], 5000);
    assert!(shown(&rig.prompt).contains(r#""timeout_ms": String("5000")"#));
}
