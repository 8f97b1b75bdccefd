use std::fs;

use reinsman_protocol::Builtin;
use reinsman_sandbox::{Backend, Mount};
use serde_json::json;

use crate::{Rig, assert_has};

#[tokio::test]
async fn a_sandbox_has_no_privilege_network_or_private_file() {
    let rig = Rig::new();
    let data = rig.config.data_dir.display();
    let private = "[ ! -e /etc/shadow ] && [ ! -e /etc/ssh ] && [ ! -e /root ]";
    let no_network = "[ $(grep -c : /proc/net/dev) = 1 ] && whoami";
    let no_power = "! grep -h ^Cap /proc/1/task/*/status | grep -v ':.0*$' && [ ! -w /proc/sys/kernel/core_pattern ] \
                    && ! chmod 666 /dev/null && echo >/dev/null";
    let particular: &[&str] = match rig.config.backend {
        Backend::Bwrap => {
            &[private, no_network, no_power, "[ ! -w /run/reinsman/shelf ] && ! ls /run/reinsman/staging"]
        }
        Backend::Ssh => &[
            private,
            no_network,
            no_power,
            "[ ! -w /usr/bin ] && [ ! -w /run/reinsman/hand ] && ! env | grep SSH_",
        ],
        Backend::Kubernetes => &["[ $UID = 1000 ] && [ ! -w /usr/bin ] && [ ! -e /run/secrets ]"],
        _ => &[no_network, "! env | grep -i proxy"],
    };
    let common = [
        &format!("[ ! -e {data} ]"),
        "grep -q 'CapEff:.0*$' /proc/self/status",
        "grep -q 'NoNewPrivs:.1' /proc/self/status",
        "! env | grep CARGO_PKG",
        "! readlink /proc/1/fd/3 && ! (: </proc/1/mem)",
        "! ls -l /proc/$$/fd | grep socket",
        "! unshare -U true",
        "echo >/mnt/session/outputs/a && getent hosts localhost && echo | awk 1",
    ];
    for check in common.iter().chain(particular) {
        let outcome = rig.bash(check).await;
        assert!(outcome.is_ok(), "{check}: {outcome:?}");
    }
    rig.end().await;
}

#[tokio::test]
async fn mounts_are_writable_only_if_asked_and_ignore_links_left_in_their_way() {
    let mut rig = Rig::new();
    rig.bash("ln -s /usr/share ro").await.unwrap();
    rig.sandboxes.close(rig.spec.session).await;
    for (name, inside, writable) in [("a", "/workspace/ro/a", false), ("b", "/mnt/b", true)] {
        let host = rig.root.path().join(name);
        fs::create_dir(&host).unwrap();
        rig.spec.mounts.push(Mount { host, inside: inside.into(), writable });
    }
    rig.spec.env.push(("GREETING".into(), "hello".into()));
    assert_eq!(rig.bash("echo $GREETING").await.unwrap(), "hello\n");
    let write = |path| rig.tool(Builtin::Write, json!({ "file_path": path, "content": "x" }));
    assert_has(&write("ro/a/f").await.unwrap_err(), "Read-only");
    write("/mnt/b/f").await.unwrap();
    assert!(rig.root.path().join("b/f").exists());
    rig.end().await;
}

/// Whether cgroups or the watchdog enforce this depends on who runs the test.
#[tokio::test]
async fn a_memory_hog_is_killed_and_the_shell_lives() {
    let rig = Rig::with(|config| config.limits.memory = 48 << 20);
    let hog = "N=7; { head -c 200000000 /dev/zero; sleep 1; } | tail -c 300000000 >/dev/null";
    assert_has(&rig.bash(hog).await.unwrap_err(), "memory");
    assert_eq!(rig.bash("echo $N").await.unwrap(), "7\n");
    rig.end().await;
}

#[tokio::test]
async fn a_flood_of_processes_is_stopped_and_a_restart_recovers() {
    // The threads of the hand, and of a container's runtime as it starts, count too.
    let rig = Rig::with(|config| config.limits.processes = 48);
    let flood = json!({ "command": "for i in {1..100}; do sleep 60 & done; sleep 60", "timeout_ms": 1500 });
    let error = rig.tool(Builtin::Bash, flood).await.unwrap_err();
    assert!(error.contains("fork") || error.contains("limit of 48 processes"), "{error}");
    rig.tool(Builtin::Bash, json!({ "restart": true })).await.unwrap();
    assert_eq!(rig.bash("echo well").await.unwrap(), "well\n");
    rig.end().await;
}
