use std::{fs, net::TcpListener};

use reinsman::Change;
use serde_json::json;

use crate::{Rig, call, say};

#[tokio::test]
async fn the_builder_passes_a_variable_and_directories_whose_changes_are_listed() {
    let command = r#"echo "$WORD $(cat ../notes/a)" | tee ../lib/a ../notes/a"#;
    let rig = Rig::new([call("bash", json!({ "command": command })), say("Done.")]);
    let [notes, lib] = ["notes", "lib"].map(|name| rig.root.path().canonicalize().unwrap().join(name));
    [&notes, &lib].into_iter().try_for_each(fs::create_dir).unwrap();
    fs::write(notes.join("a"), "pears").unwrap();
    let builder = rig.builder().harness(|it| it.memory = false).env("WORD", "ripe");
    let agent = builder.add_dir(&notes).add_writable_dir(&lib).build().await.unwrap();
    agent.run("go").await.unwrap();
    assert_eq!(
        [&lib, &notes].map(|dir| fs::read_to_string(dir.join("a")).unwrap()),
        ["ripe pears\n", "pears"]
    );
    let before = agent.turns().await.unwrap().remove(0).before;
    assert_eq!(agent.own_changes(&before).await.unwrap(), [Change::Added(lib.join("a"))]);
}

#[tokio::test]
async fn a_published_port_is_held_until_its_agent_is_closed() {
    let rig = Rig::new([]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let build = || rig.builder().publish(port, 3000).build();
    let first = build().await.unwrap();
    assert!(build().await.err().unwrap().to_string().contains("it is in use"));
    first.close().await;
    assert!(build().await.is_ok());
}
