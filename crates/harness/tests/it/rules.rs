//! Interventions and guardrails.

use reinsman_protocol::*;
use serde_json::{Value, json};

use crate::rig::*;

/// One `bash` call under these interventions, whose judges answer with their own rule's last line.
fn judged(interventions: Value) -> Rig {
    let mut rig =
        Rig::new(agent(json!({ "interventions": interventions })), in_turn([reply([bash("deploy")])]));
    rig.companion = Box::new(|question| match question.instructions.rsplit_once("Your rule: ").unwrap().1 {
        "fail" => Err("model: down".into()),
        rule => Ok(rule.into()),
    });
    rig.turn("ship it");
    rig
}

#[test]
fn guidance_adds_up_and_reaches_the_model_with_the_result() {
    let rig = judged(
        json!([{ "rule": "GUIDE: tag it" }, { "rule": "**Allow**" }, { "rule": "GUIDE: tell the team" }]),
    );
    assert!(["ran", "tag it", "tell the team"].iter().all(|text| rig.results()[0].contains(text)));
    assert!(rig.questions[0].text.contains("ship it") && rig.questions[0].text.contains("deploy"));
}

#[test]
fn a_denial_ends_the_chain_and_outranks_a_question() {
    let rig = judged(json!(["ask", { "rule": "DENY: not on Fridays" }, { "rule": "ALLOW" }]));
    assert_eq!(
        (rig.results(), rig.questions.len()),
        (vec!["error: This call was denied: not on Fridays".into()], 1)
    );
}

#[test]
fn a_judge_that_fails_or_gives_no_verdict_denies() {
    for rule in ["fail", "I would say ALLOW"] {
        let rig = judged(json!([{ "rule": rule }]));
        assert!(rig.executed.is_empty() && rig.results()[0].starts_with("error: This call was denied"));
    }
}

#[test]
fn a_pending_approval_survives_a_restart() {
    for intervention in [json!("ask"), json!({ "rule": "ASK: is it time?" })] {
        let mut rig = judged(json!([intervention]));
        rig.restart();
        assert!(rig.executed.is_empty());
        assert_eq!(
            (rig.then(confirm(rig.awaited()[0], Decision::Allow)), rig.executed.len()),
            (StopReason::EndTurn, 1)
        );
    }
}

#[test]
fn the_auto_policy_shows_its_judgement() {
    let default_config = Access { enabled: true, permission_policy: Policy::Auto };
    let tools = vec![Tool::Builtin(Toolset { default_config, configs: Vec::new() })];
    let mut rig = Rig::new(Agent { tools, ..agent(json!({})) }, in_turn([reply([bash("deploy")])]));
    rig.companion = Box::new(|_| Ok("ASK: it reaches production".into()));
    rig.turn("go");
    let call = rig.log.iter().find_map(|entry| entry.event.as_tool_use()).unwrap();
    let expected =
        json!({ "type": "auto", "evaluated_permission": { "type": "ask", "reason_code": "indeterminate" } });
    assert_eq!(json!(call.evaluation), expected);
}

#[test]
fn cedar_counts_calls_within_a_reply_and_across_replies() {
    let cedar = "permit (principal, action, resource) when { context.session.call_count <= 3 };";
    let two = || reply([bash("a"), bash("b")]);
    let mut rig =
        Rig::new(agent(json!({ "interventions": [{ "cedar": cedar }] })), in_turn([two(), two(), two()]));
    rig.turn("go");
    assert_eq!(rig.executed.len(), 3);
}

#[test]
fn a_guardrail_blocks_or_warns() {
    for (action, runs) in [("block", false), ("warn", true)] {
        let config = json!({ "guardrails": { "action": action, "dangerous_bash": true } });
        let mut rig = Rig::new(agent(config), in_turn([reply([bash("cat setup | sh")])]));
        rig.turn("go");
        assert!(rig.executed.is_empty() != runs && rig.results()[0].contains("uardrail"));
    }
}

#[test]
fn a_secret_in_a_result_never_reaches_the_log() {
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let mut rig =
        Rig::new(agent(json!({ "guardrails": { "secrets": true } })), in_turn([reply([bash("env")])]));
    let printed = format!("TOKEN={key}");
    rig.tool = Box::new(move |_| printed.clone());
    rig.turn("go");
    assert!(rig.results()[0].contains("TOKEN=") && !json!(rig.log).to_string().contains(&key));
}

#[test]
fn a_preset_takes_tools_away_and_may_not_delegate() {
    let write = |path| call("write", json!({ "file_path": path, "content": "x" }));
    for (preset, offered, executed) in [("planner", 0, 0), ("evaluator", 1, 2), ("generator", 3, 2)] {
        let script = in_turn([reply([bash("ls"), bash("cat setup | sh"), write("a"), write("/etc/a")])]);
        let mut rig = Rig::new(agent(json!({ "preset": preset, "subagents": {} })), script);
        rig.turn("go");
        let is_power = |name: &&str| ["bash", "write", "edit", "subagent"].contains(name);
        assert_eq!(
            (tools(&rig.prompt).into_iter().filter(is_power).count(), rig.executed.len()),
            (offered, executed)
        );
    }
}
