use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use reinsman::{Error, Event, Stop, Subject, Tool, harness::PausePoint};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::{runtime::Runtime, sync::Notify};

use crate::{Rig, call, say};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Number {
    #[schemars(range(max = 100))]
    n: u32,
}

fn counter() -> (Tool, Arc<AtomicU32>) {
    let total = Arc::new(AtomicU32::new(0));
    let shared = total.clone();
    let add =
        move |Number { n }| std::future::ready(Ok::<_, String>(shared.fetch_add(n, Ordering::SeqCst) + n));
    (Tool::new("add", "Adds.", add), total)
}

#[tokio::test]
async fn bad_input_an_error_and_a_panic_are_results_and_the_turn_goes_on() {
    let calls =
        [json!(2), json!("x"), json!(101), json!(0), json!(1)].map(|n| call("half", json!({ "n": n })));
    let rig = Rig::new(calls.into_iter().chain([say("Done.")]));
    let half = Tool::new("half", "Halves.", async |Number { n }| match n {
        0 => panic!("zero"),
        1 => Err("it is odd"),
        n => Ok(json!({ "half": n / 2 })),
    });
    let agent = rig.builder().tool(half).build().await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().text, "Done.");
    let expected =
        [(r#"{"half":1}"#, false), ("input/n", true), ("100", true), ("panicked", true), ("odd", true)];
    assert_eq!(rig.results().len(), expected.len());
    for ((text, is_error), (part, fails)) in rig.results().into_iter().zip(expected) {
        assert!(text.contains(part) && is_error == fails, "{text}");
    }
}

#[tokio::test]
async fn a_tool_that_no_provider_would_take_is_refused_by_name() {
    let named = |name| Tool::new(name, "", async |Number { n }| Ok::<_, String>(n));
    for tool in [named("bash"), named("two words"), Tool::new("bare", "", async |n: u32| Ok::<_, String>(n))]
    {
        let error = Rig::new([]).builder().tool(tool).build().await.err().unwrap();
        assert!(matches!(&error, Error::Invalid(why) if why.starts_with("the tool \"")), "{error}");
    }
}

#[tokio::test]
async fn only_an_approved_call_runs() {
    let rig = Rig::new([1, 2, 4].map(|n| call("add", json!({ "n": n }))).into_iter().chain([say("Done.")]));
    let (tool, total) = counter();
    let mut turn = rig.builder().tool(tool.needs_approval()).build().await.unwrap().run("go");
    while let Some(event) = turn.event().await {
        let Event::Approval(approval) = event else { continue };
        let Subject::Call { call, .. } = approval.subject() else { panic!("not a call") };
        match call.input["n"].as_u64() {
            Some(1) => approval.deny("too few"),
            Some(2) => approval.allow(),
            _ => drop(approval),
        }
    }
    assert_eq!(turn.await.unwrap().stop, Stop::Done);
    assert_eq!(total.load(Ordering::SeqCst), 2);
    assert!(rig.results()[0].0.contains("too few") && rig.results()[2].0.contains("needs approval"));
}

#[test]
fn a_call_that_a_dead_process_began_is_not_run_again() {
    let (rig, begun) = (Rig::new([call("add", json!({ "n": 1 })), say("Checked.")]), Arc::new(Notify::new()));
    let bell = begun.clone();
    let stuck = Tool::new("add", "Adds.", move |_: Number| {
        bell.notify_one();
        std::future::pending::<Result<u32, String>>()
    });
    // Dropping a runtime ends its tasks with no warning, as a crash does.
    let (id, turn) = Runtime::new().unwrap().block_on(async {
        let agent = rig.builder().tool(stuck).build().await.unwrap();
        let turn = agent.run("go");
        begun.notified().await;
        (agent.session_id(), turn)
    });
    drop(turn);
    let (tool, total) = counter();
    let resumed = async { rig.builder().tool(tool).session(id).build().await?.resume().await };
    assert_eq!(Runtime::new().unwrap().block_on(resumed).unwrap().text, "Checked.");
    assert_eq!(total.load(Ordering::SeqCst), 0);
    assert!(rig.results()[0].0.contains("may or may not have taken effect"));
}

#[tokio::test]
async fn each_pause_is_resumed_by_another_agent_and_the_call_runs_once_between_them() {
    let (rig, (tool, total)) = (Rig::new([call("add", json!({ "n": 1 })), say("Done.")]), counter());
    let pauses = rig.builder().harness(|it| it.pause_after = vec![PausePoint::Model, PausePoint::Tools]);
    let mut agent = pauses.tool(tool.clone()).build().await.unwrap();
    let mut seen = vec![(agent.run("go").await.unwrap().stop, total.load(Ordering::SeqCst))];
    for _ in 0..2 {
        agent.close().await;
        agent = rig.builder().tool(tool.clone()).session(agent.session_id()).build().await.unwrap();
        seen.push((agent.resume().await.unwrap().stop, total.load(Ordering::SeqCst)));
    }
    assert_eq!(
        seen,
        [(Stop::Paused(PausePoint::Model), 0), (Stop::Paused(PausePoint::Tools), 1), (Stop::Done, 1)]
    );
}

#[tokio::test]
async fn a_typed_result_is_asked_for_again_until_it_fits_and_then_ends_the_turn() {
    let submit = |n| call("submit_result", json!({ "result": [{ "n": n }] }));
    let rig = Rig::new([say("Seven."), submit(700), submit(7), say("Plain.")]);
    let agent = rig.builder().build().await.unwrap();
    assert_eq!(agent.run_as::<Vec<Number>>("go").await, Ok(vec![Number { n: 7 }]));
    assert!(rig.results()[0].0.contains("input/result/0/n"));
    let plain = agent.run("and in words?").await.unwrap();
    assert_eq!((plain.text.as_str(), plain.stop), ("Plain.", Stop::Done));
    assert!(rig.last_prompt().tools.iter().all(|tool| tool.name != "submit_result"));
}

#[tokio::test]
async fn a_typed_result_is_given_up_after_three_attempts() {
    let rig = Rig::new([1, 2, 3].map(|n| call("submit_result", json!({ "result": n }))));
    let result = rig.builder().build().await.unwrap().run_as::<bool>("go").await;
    assert!(matches!(&result, Err(Error::NoResult(why)) if why.contains("boolean")), "{result:?}");
}
