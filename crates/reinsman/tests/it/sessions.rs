use reinsman::{Answer, Error, Event, Limit, Stop, Turn};
use serde_json::json;

use crate::{Rig, call, say};

async fn until_it_speaks(turn: &mut Turn<Answer>) {
    while !matches!(turn.event().await.unwrap(), Event::Text(_)) {}
}

#[tokio::test]
async fn cancel_works_from_any_thread_any_number_of_times_and_spares_the_next_turn() {
    let rig = Rig::new([]);
    let agent = rig.builder().build().await.unwrap();
    agent.cancel();
    let mut turn = agent.run("go");
    until_it_speaks(&mut turn).await;
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| agent.cancel()))));
    assert_eq!(turn.await.unwrap().stop, Stop::Cancelled);
    agent.cancel();
    rig.replies.lock().unwrap().push_back(say("Done."));
    assert_eq!(agent.resume().await.unwrap().text, "Done.");
}

#[tokio::test]
async fn a_turn_that_is_cancelled_at_once_or_dropped_ends() {
    let rig = Rig::new([]);
    let agent = rig.builder().build().await.unwrap();
    let turn = agent.run("one");
    agent.cancel();
    assert_eq!(turn.await.unwrap().stop, Stop::Cancelled);
    until_it_speaks(&mut agent.run("two")).await;
    rig.replies.lock().unwrap().push_back(say("Three."));
    assert_eq!(agent.run("three").await.unwrap().text, "Three.");
}

#[tokio::test]
async fn a_session_has_one_agent_at_a_time_and_keeps_its_settings_and_its_answer() {
    let rig = Rig::new([say("One."), say("Two.")]);
    let first = rig.builder().system("Be terse.").build().await.unwrap();
    first.run("go").await.unwrap();
    let again = || rig.builder().session(first.session_id()).build();
    assert!(matches!(again().await, Err(Error::Session(why)) if why.contains("in use")));
    first.close().await;
    assert!(matches!(first.run("more").await, Err(Error::Session(_))));
    let second = again().await.unwrap();
    assert_eq!(second.resume().await.unwrap().text, "One.");
    assert_eq!(second.run("more").await.unwrap().text, "Two.");
    assert!(rig.last_prompt().system.contains("Be terse."));
}

#[tokio::test]
async fn a_limit_stops_the_turn_and_resume_goes_on() {
    let rig = Rig::new([call("todo_write", json!({ "todos": [] })), say("Done.")]);
    let agent = rig.builder().harness(|it| it.limits.turns = 1.try_into().ok()).build().await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().stop, Stop::Limit(Limit::Turns));
    assert_eq!(agent.resume().await.unwrap().text, "Done.");
}

#[tokio::test]
async fn compacting_puts_a_summary_in_place_of_what_was_said() {
    let rig = Rig::new([say(&"Quince. ".repeat(500)), say("Two."), say("Three.")]);
    let agent = rig.builder().harness(|it| it.memory = false).build().await.unwrap();
    for prompt in ["one", "two"] {
        agent.run(prompt).await.unwrap();
    }
    for _ in 0..2 {
        assert_eq!(agent.compact().await.unwrap().stop, Stop::Done);
    }
    agent.run("three").await.unwrap();
    let shown = format!("{:?}", rig.last_prompt().messages);
    assert!(shown.contains("Side work.") && !shown.contains("Assistant("), "{shown}");
}
