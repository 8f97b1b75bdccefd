//! The prompt's parts, memory, fallbacks and pauses.

use reinsman_harness::{InstructionFile, Scope, SkillCard, Surroundings};
use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

pub(crate) fn whole() -> Agent {
    Agent { harness: HarnessConfig::whole(), system: Some("Answer tersely.".into()), ..agent(json!({})) }
}

pub(crate) fn instruction_file(path: &str, scope: Scope, text: &str) -> InstructionFile {
    InstructionFile { path: path.into(), scope, text: text.into(), has_more: false }
}

pub(crate) fn furnished() -> Surroundings {
    let skill = SkillCard {
        name: "release".into(),
        description: "How we ship".into(),
        path: "/s".into(),
        ..SkillCard::default()
    };
    Surroundings {
        instructions: vec![instruction_file("/workspace/AGENTS.md", Scope::Project, "Indent with tabs.")],
        skills: vec![skill],
        memories: vec!["The user drinks oolong.".into()],
        ..Surroundings::default()
    }
}

#[test]
fn an_agent_of_the_api_gets_only_what_it_declares_and_context_management() {
    let mut rig = Rig::new(Agent { tools: Vec::new(), ..agent(json!({})) }, in_turn([]));
    rig.surroundings = furnished();
    rig.turn("go");
    assert_eq!(
        (&*rig.prompt.system, rig.prompt.messages.len(), tools(&rig.prompt)),
        ("", 1, vec!["retrieve_context"])
    );
}

#[test]
fn a_model_that_goes_round_in_circles_is_nudged_and_then_stopped() {
    let mut rig = Rig::new(whole(), |prompt| reply([bash(["make", "make clean"][step(prompt) % 2])]));
    assert_eq!(rig.turn("go"), StopReason::BudgetReached { limit: Limit::Repetition });
    assert!(rig.models.len() < 10);
    assert_eq!(shown(&rig.prompt).matches("repeating").count(), 1);
}

#[test]
fn polling_whose_result_changes_is_no_repetition() {
    let mut rig =
        Rig::new(whole(), |prompt| if step(prompt) < 30 { reply([bash("progress")]) } else { say("done") });
    let mut percent = 0..;
    rig.tool = Box::new(move |_| format!("{:?}", percent.next()));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
}

#[test]
fn notes_are_distilled_by_the_small_model_when_a_turn_ends() {
    let mut rig = Rig::new(whole(), in_turn([reply([bash("cat .editorconfig")])]));
    rig.tool = Box::new(|_| "indent_style = tab".into());
    let key = format!("ghp_{}", "a1B2".repeat(9));
    rig.companion = Box::new(move |_| Ok(format!("Notes:\n- The user prefers tabs.\n- The token is {key}")));
    rig.turn("always use tabs");
    assert_eq!(rig.remembered, ["The user prefers tabs."]);
    assert!(rig.questions[0].model == "small" && rig.questions[0].text.contains("always use tabs"));
    assert!(rig.questions[0].text.contains("indent_style = tab"), "the writer sees what was found");
}

#[test]
fn a_note_that_may_hold_a_password_is_not_kept() {
    let kept = |note: &'static str| {
        let mut rig = Rig::new(whole(), in_turn([]));
        rig.companion = Box::new(move |_| Ok(format!("- {note}")));
        rig.turn("go");
        !rig.remembered.is_empty()
    };
    for secret in [
        "The staging database's password is correct horse.",
        "Use tulip as the admin Password.",
        "Tests need DB_PASS=tulip.",
        "Run it with PGPASSWORD=tulip set.",
        "The PIN of the test card is 4821.",
        "The API key for staging: tulip77",
        "Log in to staging as admin / tulip.",
        "The database is at postgres://app:tulip@db/app.",
        "Connect with mysql -u root -ptulip.",
    ] {
        assert!(!kept(secret), "{secret}");
    }
    for harmless in [
        "Passwords are hashed with argon2.",
        "The API token is in .env, as TOKEN=$CI_TOKEN.",
        "The cache key is sha256 of the path.",
        "The login page is src/pages/login.tsx.",
        "The tests pass only with the server at http://localhost:8080.",
    ] {
        assert!(kept(harmless), "{harmless}");
    }
}

#[test]
fn fallback_models_take_over_in_order_for_one_turn() {
    let down = || fault(ModelErrorKind::Overloaded);
    let config = json!({ "retry": { "attempts": 2 }, "fallback_models": ["second", "third"] });
    let mut rig = Rig::new(
        agent(config),
        in_turn([down(), down(), fault(ModelErrorKind::Billing), reply([bash("ls")])]),
    );
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    rig.turn("again");
    assert_eq!(rig.models, ["large", "large", "second", "third", "third", "large"]);
}

#[test]
fn the_model_can_be_switched_between_turns() {
    let mut rig = Rig::new(agent(json!({})), in_turn([]));
    rig.turn("first");
    let agent = Some(Agent::new("agent", "newer"));
    rig.send(Event::SessionUpdated(Box::new(SessionUpdate { agent, ..Default::default() }))).unwrap();
    rig.turn("second");
    assert!(rig.models == ["large", "newer"] && shown(&rig.prompt).contains("first"));
}

#[test]
fn a_pause_holds_until_any_brain_resumes_it() {
    let mut rig =
        Rig::new(agent(json!({ "pause_after": ["model", "tools"] })), in_turn([reply([bash("ls")])]));
    assert_eq!((rig.turn("go"), rig.executed.len()), (StopReason::Paused { after: PausePoint::Model }, 0));
    rig.restart();
    assert_eq!(
        (rig.then(Event::UserResume), rig.executed.len()),
        (StopReason::Paused { after: PausePoint::Tools }, 1)
    );
    rig.restart();
    assert_eq!((rig.then(Event::UserResume), rig.models.len()), (StopReason::EndTurn, 2));
}
