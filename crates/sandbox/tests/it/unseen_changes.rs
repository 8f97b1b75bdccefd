//! `write` and `edit` beside a user who saves files.

use reinsman_protocol::Builtin;
use serde_json::json;

use crate::{Rig, assert_has};

#[tokio::test]
async fn a_write_waits_until_the_model_has_read_the_whole_change() {
    let rig = Rig::new();
    rig.write("a.py", "one\n").await.unwrap();
    rig.put("a.py", b"one\nmine\n").await;
    let is_refused = async || assert_has(&rig.write("a.py", "two\n").await.unwrap_err(), "has changed");
    is_refused().await;
    rig.tool(Builtin::Read, json!({ "file_path": "a.py", "view_range": [1, 1] })).await.unwrap();
    is_refused().await;
    assert_has(&rig.edit("a.py", "one", "uno").await.unwrap(), "had also changed");
    is_refused().await;
    rig.bash("sed -i s/uno/eins/ a.py").await.unwrap();
    is_refused().await;
    assert_eq!(rig.read("a.py").await.unwrap(), "eins\nmine\n");
    rig.write("a.py", "two\nmine\n").await.unwrap();
    rig.end().await;
}

#[tokio::test]
async fn the_model_s_own_changes_and_a_save_of_the_same_text_are_no_obstacle() {
    let rig = Rig::new();
    rig.write("src/a.py", "one\n").await.unwrap();
    for command in [
        "echo more >>src/a.py",
        "sed -i s/one/three/ */*.py",
        "find . -type f -exec sed -i s/one/three/ {} +",
        "cd src && sed -i s/one/three/ 'a.py'",
        "rm a.py",
    ] {
        rig.bash(command).await.unwrap();
        assert!(rig.write("src/a.py", "one\n\n").await.is_ok(), "after {command}");
    }
    rig.put("src/a.py", b"one\n\n").await;
    rig.write("src/a.py", "two\n").await.unwrap();
    rig.end().await;
}

#[tokio::test]
async fn a_file_that_only_a_command_showed_is_guarded_too() {
    let rig = Rig::new();
    rig.hand().await;
    rig.put("a.py", b"one\n").await;
    rig.bash("cat a.py").await.unwrap();
    rig.put("a.py", b"one\nmine\n").await;
    assert_has(&rig.write("a.py", "two\n").await.unwrap_err(), "has changed");
    rig.end().await;
}

#[tokio::test]
async fn a_save_during_a_command_is_not_taken_for_the_command_s() {
    let rig = Rig::new();
    if rig.config.backend.is_local() {
        rig.write("a.py", "one\n").await.unwrap();
        let save = async {
            rig.until_exists("began").await;
            std::fs::write(rig.path("a.py"), "one\nmine\n").unwrap();
            std::fs::write(rig.path("saved"), "").unwrap();
        };
        tokio::join!(rig.bash(">began; until [ -e saved ]; do sleep 0.01; done"), save).0.unwrap();
        assert_has(&rig.write("a.py", "two\n").await.unwrap_err(), "has changed");
    }
    rig.end().await;
}
