//! The root that a served session has to itself.

use std::{fs, path::Path};

use reinsman_sandbox::{Backend, Mount};

use crate::{Rig, assert_has};

fn rig() -> Rig {
    Rig::with(|config| config.backend = Backend::Bwrap)
}

#[tokio::test]
async fn what_is_written_anywhere_outlasts_the_sandbox_and_is_the_sessions_alone() {
    let rig = rig();
    let name = rig.spec.session.to_string();
    let dirs = ["/app", "/mnt/user", "/opt/tool", "/usr/local/bin", "/usr/share/misc", "/etc", "/var/log"];
    for dir in dirs {
        rig.write(&format!("{dir}/{name}"), "x").await.unwrap();
    }
    rig.bash("echo 127.0.0.1 db >>/etc/hosts; sudo -E touch /usr/bin/by-sudo").await.unwrap();
    rig.sandboxes.close(rig.spec.session).await;
    let read = format!("cat {{{}}}/{name}", dirs.join(","));
    assert_eq!(rig.bash(&read).await.unwrap(), "x".repeat(dirs.len()));
    rig.bash("getent hosts db && test -e /usr/bin/by-sudo").await.unwrap();
    assert!(dirs.iter().all(|dir| !Path::new(dir).join(&name).exists()));
    let mut other = rig.spec.clone();
    other.session = reinsman_protocol::SessionId::random();
    let hand = rig.sandboxes.open(&other, 1).await.unwrap();
    crate::run(&hand, "[ ! -e /app ] && [ ! -e /usr/bin/by-sudo ] && ! getent hosts db").await;
    rig.sandboxes.discard(other.session).await.unwrap();
    rig.end().await;
}

#[tokio::test]
async fn a_served_agent_can_commit_under_a_name_that_it_may_change() {
    let rig = Rig::new();
    let commit = "git commit -q --allow-empty -m x && git show -s --format=%an";
    assert_eq!(rig.bash(&format!("git init -qb main && {commit}")).await.unwrap(), "Agent\n");
    assert_eq!(rig.bash(&format!("git config --global user.name Bo && {commit}")).await.unwrap(), "Bo\n");
    rig.end().await;
}

#[tokio::test]
async fn a_server_can_listen_on_port_80() {
    let rig = rig();
    rig.bash("python -c 'import socket; socket.create_server((\"\", 80))'").await.unwrap();
    rig.end().await;
}

#[tokio::test]
async fn what_expects_to_be_root_works_and_gains_nothing() {
    let rig = rig();
    rig.bash("touch a && tar -cf t --owner=4321 --group=4321 a && rm a && tar -xf t").await.unwrap();
    assert_eq!(rig.bash("sudo sh -c 'chown 4321:4321 a && id -u'").await.unwrap(), "0\n");
    assert_has(&rig.bash("sudo touch /run/reinsman/shelf/a").await.unwrap_err(), "Read-only");
    assert_has(&rig.bash("sudo -u nobody true").await.unwrap_err(), "only one user");
    rig.end().await;
}

#[tokio::test]
async fn a_root_that_the_agent_has_rearranged_still_starts_and_leads_nowhere() {
    let mut rig = rig();
    let outside = rig.root.path().join("outside");
    fs::create_dir(&outside).unwrap();
    let rearrange = format!(
        "mv /mnt /old && ln -s /oldroot{} /mnt && mv /home /former && echo mine >/home && rm /var/tmp &&
         mkdir /var/tmp && touch /var/tmp/kept && rm /sbin && touch /etc/tool && chmod 0 /var /",
        outside.display()
    );
    rig.bash(&rearrange).await.unwrap();
    rig.sandboxes.close(rig.spec.session).await;
    let host = rig.root.path().join("tool");
    fs::create_dir(&host).unwrap();
    rig.spec.mounts.push(Mount { host, inside: "/etc/tool/conf".into(), writable: true });
    let look =
        "touch ~/a /mnt/session/outputs/a /etc/tool/conf/a && ls /var/tmp && cat /moved-* && [ -L /sbin ]";
    assert_eq!(rig.bash(look).await.unwrap(), "kept\nmine\n");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    assert!(rig.root.path().join("tool/a").exists());
    rig.end().await;
}
