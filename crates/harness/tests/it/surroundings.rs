//! What the model is told of its place, its role and its project, and what the user is told of that.

use reinsman_harness::{Effect, GitState, Scope, Task};
use reinsman_protocol::*;
use serde_json::json;

use crate::{
    parts::{furnished, instruction_file, whole},
    rig::*,
};

fn repository(changes: &[&str]) -> GitState {
    GitState {
        path: "/workspace".into(),
        branch: Some("trunk".into()),
        commits: vec!["abc1234 Begin".into()],
        changes: Some(changes.iter().map(|line| line.to_string()).collect()),
    }
}

#[test]
fn a_change_to_one_thing_sends_only_that_again() {
    let mut rig = Rig::new(whole(), in_turn([]));
    rig.surroundings = furnished();
    rig.surroundings.repositories = vec![repository(&[])];
    rig.turn("go");
    let told = notices(&rig.prompt).len();
    rig.surroundings.repositories = vec![repository(&[" M main.rs"])];
    rig.turn("again");
    rig.now = Timestamp::from_micros(rig.now.micros() + 86_400_000_000);
    rig.turn("tomorrow");
    let [changes, date] = &notices(&rig.prompt)[told..] else { panic!("{:?}", notices(&rig.prompt)) };
    assert!(changes.contains(" M main.rs") && !changes.contains("trunk"), "{changes}");
    assert!(date.contains("2027-01-16") && date.len() < 150, "{date}");
}

#[test]
fn a_warning_is_given_once_even_across_a_restart_and_ends_nothing() {
    let mut rig = Rig::new(whole(), in_turn([reply([bash("ls")])]));
    rig.surroundings.skill_faults = vec!["a/SKILL.md is left out".into()];
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    rig.restart();
    rig.turn("more");
    assert_eq!(rig.errors(), ["harness: a/SKILL.md is left out"]);
    assert_eq!(shown(&rig.prompt).matches("a/SKILL.md is left out").count(), 1);
}

#[test]
fn within_a_turn_only_newly_touched_folders_are_looked_at() {
    let read = |path: &str| reply([call("read", json!({ "file_path": path }))]);
    let command = reply([bash("cd api && cat web/b.ts docs/guide/c.md 2>/dev/null")]);
    let mut rig = Rig::new(whole(), in_turn([read("web/a.ts"), read("web/b.ts"), read("top.ts"), command]));
    rig.send(message("go")).unwrap();
    let mut surveys = Vec::new();
    loop {
        let tasks = rig.advance();
        let Some(task) = tasks.first() else { break };
        if let (Task::Survey, Effect::Survey(wanted)) = (task, rig.harness.effect(task, rig.now)) {
            surveys.push((wanted.project, Vec::from_iter(wanted.touched.into_iter().map(|(_, path)| path))));
        }
        rig.perform(task);
    }
    let expected = json!([[true, []], [false, ["web"]], [false, ["api", "docs/guide"]]]);
    assert_eq!(json!(surveys), expected);
}

#[test]
fn whatever_their_sizes_instructions_fit_and_each_is_whole_or_reported() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(whole(), in_turn([]));
        let thread = rig.harness.session().id.primary_thread();
        for number in 0..random.usize(1..8) {
            let folder = Scope::Folder { folder: "/workspace/web".into(), thread };
            let scope = random.choice([Scope::User, Scope::Project, folder]).unwrap();
            let line = random.choice(["правило\n", "界", "rule\n"]).unwrap();
            let lines = random.choice([3, 2_000, 20_000]).unwrap();
            let text = format!("{}end of {number}.", line.repeat(random.usize(..lines)));
            rig.surroundings.instructions.push(instruction_file(&format!("/file-{number}"), scope, &text));
        }
        rig.turn("go");
        let told = notices(&rig.prompt).concat();
        assert!(told.len() < 132 * 1024, "seed {seed}");
        for number in 0..rig.surroundings.instructions.len() {
            let is_whole = told.contains(&format!("end of {number}."));
            let is_reported = rig.errors().concat().contains(&format!("/file-{number} is cut"));
            assert_ne!(is_whole, is_reported, "seed {seed}");
            assert_eq!(told.matches(&format!("/file-{number}")).count(), 1 + usize::from(is_reported));
        }
    }
}

#[test]
fn the_judge_of_a_copy_is_told_its_role_and_nothing_that_the_work_could_have_written() {
    let mut agent = whole();
    agent.harness.preset = Some(Preset::Evaluator);
    let mut rig = Rig::of(Session::new(agent, Place::DirectoryCopy("/project".into())), in_turn([]));
    rig.surroundings = furnished();
    rig.surroundings.repositories = vec![repository(&[])];
    rig.turn("go");
    let told = shown(&rig.prompt);
    assert!(told.contains("You are an evaluator") && !told.contains("tabs") && !told.contains("Begin"));
}
