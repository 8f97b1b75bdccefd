//! Checks and evaluators, in real sandboxes.

use std::{fs, os::unix::fs::symlink, path::PathBuf, time::Duration};

use reinsman::{extend::Part, internal::role_runner};
use reinsman_quality::{Check, Checks, Criterion, Verdict};
use serde_json::{Value, json};

use crate::{Rig, call, say};

fn work(rig: &Rig) -> PathBuf {
    rig.root.path().join("work")
}

async fn check(rig: &Rig, commands: &[&str], limit: Duration) -> Vec<Check> {
    let agent = rig.builder().build().await.unwrap();
    let checks = Checks::new(commands.iter().map(ToString::to_string).collect(), limit);
    role_runner(&agent).0.check(&work(rig), &checks).await.unwrap()
}

async fn grade(replies: impl IntoIterator<Item = Part>) -> Result<Verdict, String> {
    let rig = Rig::new(replies);
    let agent = rig.builder().build().await.unwrap();
    let (roles, session) = role_runner(&agent);
    roles.grade(&work(&rig), &session.agent, "A report", "It is ranked", None, 9.5).await.unwrap().verdict
}

fn submit(verdict: Value) -> Part {
    call("submit_verdict", verdict)
}

#[tokio::test]
async fn checks_share_a_copy_that_has_ignored_files_and_leads_nowhere_else() {
    let rig = Rig::new([]);
    fs::write(work(&rig).join(".gitignore"), "built\n").unwrap();
    fs::write(work(&rig).join("built"), "one\n").unwrap();
    fs::write(rig.root.path().join("private"), "secret").unwrap();
    symlink(rig.root.path().join("private"), work(&rig).join("link")).unwrap();
    let commands = ["echo two >> built", "cat built; echo three >&2; exit 7", "cat link"];
    let checks = check(&rig, &commands, Duration::from_secs(60)).await;
    assert_eq!(Vec::from_iter(checks.iter().map(|check| check.exit_code)), [Some(0), Some(7), Some(1)]);
    assert_eq!(checks[1].output, "one\ntwo\nthree\n");
    assert_eq!(fs::read_to_string(work(&rig).join("built")).unwrap(), "one\n");
}

#[tokio::test]
async fn a_check_keeps_the_end_of_its_output_and_does_not_wait_for_what_it_left_running() {
    let checks = check(&Rig::new([]), &["sleep 600 & seq 200000"], Duration::from_secs(60)).await;
    let Check { passed, output, .. } = &checks[0];
    assert!(*passed && output.ends_with("\n200000\n") && output.len() <= 4_000, "{output}");
}

#[tokio::test]
async fn a_check_that_never_ends_has_failed() {
    let checks = check(&Rig::new([]), &["sleep 600"], Duration::ZERO).await;
    assert_eq!((checks[0].passed, checks[0].exit_code), (false, None));
}

#[tokio::test]
async fn an_invalid_verdict_can_be_corrected() {
    let criteria = vec![Criterion { criterion: "It is ranked".into(), met: true, evidence: "Read.".into() }];
    let corrected = json!({ "score": 10, "feedback": "Good.", "blocker": "None.", "criteria": criteria });
    let verdict = grade([submit(json!({ "score": 95, "feedback": "" })), submit(corrected)]).await;
    assert_eq!(verdict, Ok(Verdict { score: 10.0, criteria, blocker: None, feedback: "Good.".into() }));
}

#[tokio::test]
async fn talk_and_contradictions_are_no_verdict() {
    assert_eq!(grade(vec![say("Score: 10"); 3]).await, Err("it did not call submit_verdict".into()));
    let unmet = json!({ "criterion": "It is ranked", "met": false, "evidence": "It is not." });
    let verdict = grade(vec![submit(json!({ "score": 10, "feedback": "", "criteria": [unmet] })); 3]).await;
    assert!(verdict.unwrap_err().contains("does not meet a criterion"));
}
