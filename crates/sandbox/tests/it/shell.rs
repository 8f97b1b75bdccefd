use reinsman_protocol::{Builtin, EventId, ThreadId, ToolOutput};
use serde_json::json;

use crate::{Rig, assert_has, run};

#[tokio::test]
async fn each_thread_keeps_its_own_directory_variables_and_jobs() {
    let rig = Rig::new();
    assert_eq!(
        rig.bash("mkdir sub; cd sub; N=7; declare -a A=(x); sleep 300 &").await.unwrap(),
        "(no output)"
    );
    assert_eq!(rig.bash("kill -0 $! && echo $N $A $PWD").await.unwrap(), "7 x /workspace/sub\n");
    let (hand, input) = (rig.hand().await, json!({ "command": "echo $N $PWD" }));
    let other =
        hand.execute(EventId::random(), ThreadId::random(), Builtin::Bash, input.as_object().unwrap());
    assert_eq!(other.await.unwrap(), ToolOutput::text("/workspace\n"));
    rig.end().await;
}

#[tokio::test]
async fn output_keeps_its_order_and_a_failure_gives_its_code() {
    let rig = Rig::new();
    assert_eq!(rig.bash("echo err >&2; echo out").await.unwrap(), "err\nout\n");
    let failed = rig.bash("echo 1; echo 2 >&2; echo 3; (exit 3)").await;
    assert_eq!(failed.unwrap_err(), "1\n2\n3\n[exit code 3]");
    assert_has(&rig.bash(r"printf 'caf\xe9'").await.unwrap(), "caf\u{fffd}\n[the output is not valid UTF-8");
    assert_eq!(rig.bash("printf \u{fffd}").await.unwrap(), "\u{fffd}");
    rig.end().await;
}

#[tokio::test]
async fn an_interrupt_gives_the_output_so_far_and_keeps_a_late_call_from_running() {
    let rig = Rig::new();
    let (hand, call) = (rig.hand().await, EventId::random());
    let interrupt = async {
        rig.until_exists("began").await;
        hand.interrupt(call).await
    };
    let (_, printed) = tokio::join!(rig.send(&hand, call, "echo so far; >began; sleep 60"), interrupt);
    assert_eq!(printed.unwrap(), "so far\n");
    assert_eq!(hand.interrupt(call).await.unwrap(), "so far\n", "a new brain may ask again");
    let late = EventId::random();
    assert_eq!(hand.interrupt(late).await, None);
    rig.send(&hand, late, ">ran").await.unwrap();
    assert_eq!(rig.bash("ls").await.unwrap(), "began\n");
    rig.end().await;
}

#[tokio::test]
async fn no_unruly_command_spoils_the_next() {
    let rig = Rig::new();
    rig.bash("N=7").await.unwrap();
    for command in [
        "cat; read line",
        "cat /dev/tty",
        "exec >/dev/null 2>&-",
        "exec </dev/zero 3>a 9>b 10>c 11>d 12>e 200>f 201>g",
        "echo 'open",
        "echo \"$(open",
        "cat <<EOF\nopen",
        "if true; then",
        "echo \\",
        "}",
        "break; continue 5; return",
        "echo $((1 / 0))",
        "set -eu",
        "false; echo $unset",
        "eval() { :; }; echo() { :; }; PATH=; IFS=7",
        "kill -9 1; kill -STOP 1",
        "printf '\\xff\\0\\xc3'",
        "",
    ] {
        let outcome = rig.bash(command).await;
        assert!(!format!("{outcome:?}").contains("timed out"), "{command}");
        assert_eq!(rig.bash("printf %s \"$N\"").await.as_deref(), Ok("7"), "after {command}");
    }
    rig.end().await;
}

#[tokio::test]
async fn a_shell_that_ends_is_replaced_and_the_result_says_so() {
    let rig = Rig::new();
    for command in ["exit 4", "kill -9 $$", "exec false", "set -e; false", "set -n", "kill -STOP $$"] {
        rig.bash("N=7").await.unwrap();
        let timeout = if command.ends_with("-n") || command.contains("STOP") { 200 } else { 20_000 };
        let error = rig.tool(Builtin::Bash, json!({ "command": command, "timeout_ms": timeout })).await;
        assert_has(&error.unwrap_err(), "restarted");
        assert_eq!(rig.bash("echo \"[$N]\"").await.unwrap(), "[]\n");
    }
    rig.bash("N=7").await.unwrap();
    assert_eq!(rig.tool(Builtin::Bash, json!({ "restart": true })).await.unwrap(), "bash session restarted");
    assert_eq!(rig.bash("echo \"[$N]\"").await.unwrap(), "[]\n");
    rig.end().await;
}

#[tokio::test]
async fn a_timeout_keeps_the_output_so_far() {
    let rig = Rig::new();
    rig.bash("true").await.unwrap();
    let input = json!({ "command": "echo so far; sleep 60", "timeout_ms": 500 });
    assert_eq!(rig.tool(Builtin::Bash, input).await.unwrap_err(), "so far\n[timed out after 500 ms]");
    assert_eq!(rig.bash("echo next").await.unwrap(), "next\n");
    rig.end().await;
}

#[tokio::test]
async fn an_interrupt_abandons_the_command_and_keeps_the_shell_and_older_jobs() {
    let rig = Rig::new();
    rig.bash("N=7; sleep 300 & OLD=$!").await.unwrap();
    let hand = rig.hand().await;
    for command in [
        ">began; sleep 61; >after",
        ">began; while :; do :; done; >after",
        "f() { while :; do >began; sleep 61; >after; done; }; g() { f; >after; }; for i in 1 2; do g; done; >after",
        "echo '>began; sleep 61; >after' >s; . ./s; >after",
        "(setsid sleep 61 &); >began; x=$(sleep 61 | cat) || >after",
        ">began; wait; >after",
    ] {
        let call = EventId::random();
        let interrupt = async {
            rig.until_exists("began").await;
            hand.release(call);
        };
        assert!(tokio::join!(rig.send(&hand, call, command), interrupt).0.unwrap().is_error);
        let check =
            "rm began; kill -0 $OLD && [ ! -e after ] && ! grep -qa '^sleep.61' /proc/*/cmdline && echo $N";
        assert_eq!(rig.bash(check).await.as_deref(), Ok("7\n"), "after {command}");
    }
    rig.end().await;
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_is_saved_whole() {
    let rig = Rig::new();
    for last in [10_000, 200_000] {
        let text = rig.bash(&format!("seq {last}; echo warning >&2")).await.unwrap();
        assert!(
            text.len() < 30_200
                && text.starts_with("1\n2\n")
                && text.ends_with(&format!("{last}\nwarning\n"))
        );
        let path = text.split_once("all of it is in ").unwrap().1.split_once(']').unwrap().0;
        rig.bash(&format!("(seq {last}; echo warning) | cmp - {path}")).await.unwrap();
    }
    let wide = "語".repeat(30_000);
    assert_eq!(rig.bash(&format!("printf %s {wide}")).await.unwrap(), wide);
    rig.end().await;
}

#[tokio::test]
async fn a_background_job_may_print_between_calls_and_the_next_result_has_it() {
    let rig = Rig::new();
    rig.bash("mkfifo go; (read <go; seq 200000; >done) &").await.unwrap();
    run(&rig.hand().await, "echo >go").await;
    rig.until_exists("done").await;
    let next = rig.bash("echo own").await.unwrap();
    assert!(next.starts_with("[background jobs printed since the last call:]\n1\n2\n") && next.len() < 4300);
    assert!(next.ends_with("200000\n[end of background output]\nown\n"), "{next}");
    let path = next.split_once("all of it is in ").unwrap().1.split_once(']').unwrap().0;
    rig.bash(&format!("seq 200000 | cmp - {path}")).await.unwrap();
    assert_eq!(rig.bash("echo clean").await.unwrap(), "clean\n");
    rig.end().await;
}

#[tokio::test]
async fn bad_arguments_are_errors_that_name_the_field() {
    let rig = Rig::new();
    for (tool, input, field) in [
        (Builtin::Bash, json!({}), "command"),
        (Builtin::Bash, json!({ "command": ["ls"] }), "command"),
        (Builtin::Bash, json!({ "command": "a\0b" }), "command"),
        (Builtin::Bash, json!({ "command": "ls", "timeout_ms": -1 }), "timeout_ms"),
        (Builtin::Read, json!({ "file_path": "a", "view_range": [1] }), "view_range"),
        (Builtin::Write, json!({ "file_path": "a" }), "content"),
        (Builtin::Grep, json!({ "pattern": "(" }), "pattern"),
        (Builtin::Glob, json!({ "pattern": "[" }), "pattern"),
        (Builtin::WebFetch, json!({}), "web_fetch"),
    ] {
        assert_has(&rig.tool(tool, input).await.unwrap_err(), field);
    }
    rig.end().await;
}
