//! A session's files pass between its directory and its sandboxes, whether they are mounted or copied.

use std::{fs, time::Duration};

use reinsman_protocol::{EventId, ToolOutput};
use reinsman_sandbox::{Backend, Config, Lifetime, Mount, Placement, Sandboxes};

use crate::{Rig, assert_has};

#[tokio::test]
async fn files_are_here_with_a_result_and_fill_the_next_sandbox() {
    let rig = Rig::new();
    let make = r"mkdir -p d/e; seq 400000 >d/long; printf '\x10\x11\r\n~.' >$'\xff'; echo x >run; chmod 750 run
                 ln -s /nowhere link; echo out >/mnt/session/outputs/o; echo home >~/h; echo >gone";
    rig.bash(make).await.unwrap();
    let look = "rm -f gone; ls; md5sum d/long $'\\xff'; stat -c '%a %y' run; readlink link; cat /mnt/session/outputs/o ~/h";
    let before = rig.bash(look).await.unwrap();
    assert_eq!(fs::metadata(rig.path("d/long")).unwrap().len(), 2_688_895);
    assert!(!rig.path("gone").exists() && rig.path("../outputs/o").exists());
    rig.sandboxes.close(rig.spec.session).await;
    assert!(rig.hand().await.is_new());
    assert_eq!(rig.bash(look).await.unwrap(), before);
    rig.end().await;
}

#[tokio::test]
async fn an_idle_sandbox_leaves_its_last_files_behind() {
    let rig = Rig::with(|config| config.linger = Duration::from_millis(100));
    rig.bash("echo late >~/late").await.unwrap();
    crate::until(|| rig.path("../home/late").exists()).await;
    assert_eq!(rig.bash("cat ~/late").await.unwrap(), "late\n");
    rig.end().await;
}

#[tokio::test]
async fn a_change_to_a_mount_reaches_a_live_sandbox() {
    let mut rig = Rig::new();
    let host = rig.root.path().join("uploads");
    fs::create_dir(&host).unwrap();
    fs::write(host.join("old"), "old\n").unwrap();
    rig.spec.mounts.push(Mount { host: host.join("old"), inside: "/run/one-file".into(), writable: false });
    rig.spec.mounts.push(Mount {
        host: host.clone(),
        inside: "/workspace/in/uploads".into(),
        writable: false,
    });
    assert_eq!(rig.bash("cat in/uploads/* /run/one-file").await.unwrap(), "old\nold\n");
    assert!(rig.bash("echo >in/uploads/old").await.is_err());
    fs::write(host.join("new"), "new\n").unwrap();
    assert_eq!(rig.bash("cat in/uploads/*").await.unwrap(), "new\nold\n");
    assert!(!rig.path("in/uploads/old").exists());
    rig.end().await;
}

#[tokio::test]
async fn another_node_attaches_and_gets_the_files() {
    let rig = Rig::with(|config| config.lifetime = Lifetime::OutliveBrain);
    // A local hand is reached through its session's directory.
    let data_dir = rig.root.path().join(if rig.config.backend.is_local() { "data" } else { "elsewhere" });
    let other = Sandboxes::new(Config { data_dir, ..rig.config.clone() }).unwrap();
    rig.bash("N=7; echo kept >note").await.unwrap();
    let hand = other.open(&rig.spec, 2).await.unwrap();
    assert_eq!(rig.send(&hand, EventId::random(), "echo $N").await, Ok(ToolOutput::text("7\n")));
    let note = other.session_dir(rig.spec.session).join("workspace/note");
    assert_eq!(fs::read_to_string(note).unwrap(), "kept\n");
    other.discard(rig.spec.session).await.unwrap();
    assert!(rig.sandboxes.find(&rig.spec, 3).await.is_none());
}

#[test]
fn a_setting_that_the_backend_would_ignore_is_refused() {
    let some = || Some("x".to_owned());
    for (backend, placement, flag) in [
        (Backend::Bwrap, Placement { image: some(), ..Placement::default() }, "--sandbox-image does not"),
        (Backend::Docker, Placement { namespace: some(), ..Placement::default() }, "--sandbox-namespace"),
        (Backend::Podman, Placement { image: Some(" ".into()), ..Placement::default() }, "is empty"),
        (Backend::Ssh, Placement::default(), "--sandbox-host must"),
    ] {
        let refusal = Sandboxes::new(Config { backend, placement, ..Rig::new().config }).err().unwrap();
        assert_has(&refusal.to_string(), flag);
    }
}
