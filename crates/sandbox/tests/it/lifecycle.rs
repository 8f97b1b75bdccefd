use std::{fs, time::Duration};

use reinsman_protocol::{EventId, ToolOutput};
use reinsman_sandbox::{Backend, Error, Lifetime, Lost, Sandboxes, diagnose};

use crate::{Rig, assert_has, run, until};

#[tokio::test]
async fn a_new_brain_collects_a_call_that_runs_once_and_the_old_brain_is_fenced() {
    let rig = Rig::with(|config| config.lifetime = Lifetime::OutliveBrain);
    let (old, call) = (rig.hand().await, EventId::random());
    let command = "mkfifo go; echo x >>count; read <go; wc -l <count";
    let successor = Sandboxes::new(rig.config.clone()).unwrap();
    let take_over = async {
        rig.until_exists("count").await;
        successor.find(&rig.spec, 2).await.unwrap()
    };
    let (lost, new) = tokio::join!(rig.send(&old, call, command), take_over);
    assert_eq!(lost, Err(Lost { sent: true }));
    assert_eq!(rig.send(&old, EventId::random(), "true").await, Err(Lost { sent: false }));
    assert_eq!((new.id(), new.is_new()), (old.id(), false));
    run(&new, "echo >go").await;
    for _ in 0..2 {
        assert_eq!(rig.send(&new, call, command).await, Ok(ToolOutput::text("1\n")));
    }
    // A call that ends as it is sent again is answered twice. This waits for the spare answer.
    rig.send(&new, EventId::random(), "true").await.unwrap();
    new.retain(&[]);
    assert!(rig.send(&new, call, command).await.unwrap().is_error);
    assert!(matches!(rig.sandboxes.open(&rig.spec, 1).await, Err(Error::Fenced)));
    assert!(matches!(successor.open(&rig.spec, 1).await, Err(Error::Fenced)));
    rig.end().await;
}

#[tokio::test]
async fn concurrent_opens_share_one_sandbox_and_find_makes_none() {
    let rig = Rig::new();
    assert!(rig.sandboxes.find(&rig.spec, 1).await.is_none());
    assert!(!rig.config.data_dir.exists());
    let _ = tokio::time::timeout(Duration::ZERO, rig.hand()).await;
    let (first, second) = tokio::join!(rig.hand(), rig.hand());
    assert_eq!((first.id(), first.is_new()), (second.id(), true));
    rig.end().await;
}

#[tokio::test]
async fn an_idle_sandbox_is_released_and_comes_back_with_its_files() {
    for backend in [Backend::Bwrap, Backend::None] {
        let rig = Rig::with(|config| (config.backend, config.linger) = (backend, Duration::from_millis(20)));
        let first = rig.hand().await;
        rig.bash("echo a >a; echo b >~/b; exec 7>lock; flock 7; setsid sleep 300 &").await.unwrap();
        let id = first.id();
        drop(first);
        until(|| !rig.path("../hand.sock").exists()).await;
        fs::File::open(rig.path("lock")).unwrap().try_lock().unwrap();
        let second = rig.hand().await;
        assert!(second.id() != id && second.is_new());
        assert_eq!(rig.bash("cat a ~/b").await.unwrap(), "a\nb\n");
        rig.end().await;
    }
}

#[tokio::test]
async fn a_hand_with_no_brain_finishes_its_call_before_it_exits() {
    let rig = Rig::with(|config| {
        (config.backend, config.lifetime, config.linger) =
            (Backend::Bwrap, Lifetime::OutliveBrain, Duration::ZERO);
    });
    let hand = rig.hand().await;
    tokio::select! {
        _ = rig.send(&hand, EventId::random(), ">began; sleep 0.3; >done") => {}
        () = rig.until_exists("began") => {}
    }
    drop(hand);
    until(|| !rig.path("../hand.sock").exists()).await;
    assert!(rig.path("done").exists());
    rig.end().await;
}

#[tokio::test]
async fn a_hand_that_dies_loses_its_call_and_is_replaced() {
    let rig = Rig::with(|config| config.backend = Backend::None);
    let hand = rig.hand().await;
    let lost = rig.send(&hand, EventId::random(), "echo kept >note; kill -9 $PPID").await;
    assert_eq!(lost, Err(Lost { sent: true }));
    assert_eq!(rig.bash("cat note").await.unwrap(), "kept\n");
    rig.end().await;
}

#[tokio::test]
async fn discarding_erases_locked_and_deep_trees_and_follows_no_link() {
    let rig = Rig::new();
    let outside = rig.root.path().join("outside");
    fs::create_dir_all(outside.join("kept")).unwrap();
    let deep = "d/".repeat(1000);
    let link = format!("ln -s {} link", outside.display());
    // A pod's user does not own the workspace itself.
    rig.bash(&format!(
        "{link}; mkdir -p a/b {deep} x/{deep} y/{deep}; mv x {deep}; mv d y/{deep}; chmod 0 a/b a; [ ! -O . ] || chmod 0 ."
    ))
    .await
    .unwrap();
    rig.sandboxes.discard(rig.spec.session).await.unwrap();
    assert!(!rig.sandboxes.session_dir(rig.spec.session).exists() && outside.join("kept").exists());
}

#[tokio::test]
async fn the_doctor_tries_a_real_sandbox() {
    let rig = Rig::new();
    let failed =
        Vec::from_iter(diagnose(&rig.config).await.into_iter().filter(|it| !it.ok).map(|it| it.name));
    // Nothing in the test cluster enforces network policies.
    let expected: &[&str] =
        if rig.config.backend == Backend::Kubernetes { &["sandbox network"] } else { &[] };
    assert_eq!(failed, expected);
    let broken = Rig::new();
    fs::write(&broken.config.data_dir, "").unwrap();
    assert!(!diagnose(&broken.config).await[0].ok);
    assert_has(&"jail".parse::<Backend>().unwrap_err().to_string(), "`jail` is unknown");
}
