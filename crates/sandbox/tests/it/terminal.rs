//! Programs that are driven through a terminal.

use reinsman_protocol::Builtin;
use serde_json::json;

use crate::{Rig, assert_has, run};

/// Sends a command, and waits until `awaited` has been shown.
async fn enter(rig: &Rig, command: &str, awaited: &str) -> String {
    let (mut input, mut shown) = (json!({ "command": command, "terminal": true }), String::new());
    for _ in 0..3 {
        shown += &rig.tool(Builtin::Bash, input).await.unwrap_or_else(|error| error);
        if shown.contains(awaited) {
            return shown;
        }
        input = json!({ "terminal": true, "timeout_ms": 5000 });
    }
    panic!("{awaited:?} is not in {shown:?}");
}

#[tokio::test]
async fn a_prompt_is_answered_with_the_shell_s_directory_and_variables() {
    let rig = Rig::new();
    rig.bash("mkdir sub; cd sub; export N=7").await.unwrap();
    let ask = r#"read -sp 'Password: ' word </dev/tty; printf '\e[1m%s\e[0m\n' "${#word} $N $PWD"; exit 3"#;
    assert_has(&enter(&rig, ask, "Password: ").await, "still running");
    assert_eq!(rig.bash("echo beside").await.unwrap(), "beside\n");
    let shown = enter(&rig, "swordfish", "ended").await;
    assert_eq!(shown, "9 7 /workspace/sub\n[the program ended with exit code 3]");
    rig.end().await;
}

#[tokio::test]
async fn git_stages_the_hunks_that_are_chosen() {
    let rig = Rig::new();
    rig.bash("git init -q; seq 30 >f; git add f; sed -i 's/^2$/two/; s/^29$/late/' f").await.unwrap();
    enter(&rig, "git add -p", "(1/2) Stage this hunk").await;
    enter(&rig, "n", "(2/2) Stage this hunk").await;
    enter(&rig, "y", "exit code 0").await;
    assert_eq!(rig.bash("git show :f | grep '[a-z]'").await.unwrap(), "late\n");
    rig.end().await;
}

#[tokio::test]
async fn keys_end_a_program_and_so_does_a_restart() {
    let rig = Rig::new();
    for (key, code) in [("^D", "exit code 0"), ("^C", "exit code 130")] {
        enter(&rig, "printf '> '; cat", "> ").await;
        enter(&rig, key, code).await;
    }
    enter(&rig, "printf '> '; cat", "> ").await;
    let long = rig.tool(Builtin::Bash, json!({ "command": "x".repeat(5000), "terminal": true })).await;
    assert_has(&long.unwrap_err(), "4095");
    rig.tool(Builtin::Bash, json!({ "restart": true })).await.unwrap();
    assert_has(&rig.tool(Builtin::Bash, json!({ "terminal": true })).await.unwrap_err(), "no program");
    rig.end().await;
}

#[tokio::test]
async fn an_answer_for_a_program_that_has_ended_is_not_run() {
    let rig = Rig::new();
    enter(&rig, "mkfifo go; echo $$ >pid; printf '> '; read <go; echo bye", "> ").await;
    run(&rig.hand().await, "echo >go; while [ -e /proc/$(cat pid) ]; do sleep 0.01; done").await;
    assert_has(&enter(&rig, "touch ran", "was not typed or run").await, "bye");
    assert_eq!(rig.bash("ls").await.unwrap(), "go\npid\n");
    rig.end().await;
}
