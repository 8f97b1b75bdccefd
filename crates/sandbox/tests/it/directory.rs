use std::process::Command;

use reinsman_sandbox::{Backend, Workspace};

use crate::{Rig, assert_has};

/// A sandbox in `dir`, after `setup` has run beside a repository named `project`.
fn project(setup: &str, dir: &str) -> Rig {
    // The other backends refuse to work in a directory.
    let is_engine = matches!(crate::backend(), Backend::Docker | Backend::Podman);
    project_on(if is_engine { crate::backend() } else { Backend::Bwrap }, setup, dir)
}

fn project_on(backend: Backend, setup: &str, dir: &str) -> Rig {
    let mut rig = Rig::with(|config| config.backend = backend);
    let init =
        "git init -q project; cd project; git config user.name Ann; git config user.email ann@example.com
                mkdir sub; touch top sub/file; git add .; git commit -qm first";
    outside(&rig, &format!("({init}\n{setup})"));
    rig.spec.workspace = Workspace::Directory(rig.root.path().join(dir));
    rig
}

fn outside(rig: &Rig, script: &str) -> String {
    let mut shell = Command::new("bash");
    let output = shell
        .args(["-ec", script])
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(&rig.root)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn assert_refused(rig: &Rig, commands: &[&str]) {
    for command in commands {
        assert!(rig.bash(command).await.is_err(), "{command}");
    }
}

const COMMIT: &str =
    "echo x >new && git add -A && git commit -qm second && git show --format=%an --name-only";

#[tokio::test]
async fn commits_work_but_hooks_and_config_cannot_be_changed() {
    let rig =
        project("git config core.hooksPath tools/hooks; git config include.path ../shared.cfg", "project");
    rig.bash("echo shared.cfg >.git/info/exclude").await.unwrap();
    assert_eq!(rig.bash(COMMIT).await.unwrap(), "Ann\n\nnew\n");
    rig.bash("git switch -qc other && git gc -q").await.unwrap();
    let changes = [
        "echo >.git/hooks/pre-commit",
        "git config core.pager less",
        "echo ../other >.git/commondir",
        "mv .git .old",
        "mv .git/hooks .git/old",
        "echo >tools/hooks/pre-commit",
        "mv tools old",
        "echo >shared.cfg",
    ];
    assert_refused(&rig, &changes).await;
    rig.sandboxes.discard(rig.spec.session).await.unwrap();
    let left = outside(
        &rig,
        "cd project; git status -s; git log --format=%s; ls . .git | grep -E 'commondir|shared' || :",
    );
    assert_eq!(left, "second\nfirst\n");
}

#[tokio::test]
async fn a_subdirectory_commits_without_changing_the_rest() {
    let rig = project("", "project/sub");
    assert_eq!(rig.bash(COMMIT).await.unwrap(), "Ann\n\nsub/new\n");
    assert_refused(&rig, &["echo >../top", "echo >../.git/hooks/pre-commit"]).await;
    rig.end().await;
}

#[tokio::test]
async fn a_linked_worktree_commits_and_cannot_be_redirected() {
    let rig = project("git worktree add -q ../linked", "linked");
    assert_eq!(rig.bash(COMMIT).await.unwrap(), "Ann\n\nnew\n");
    assert_refused(&rig, &["echo >.git", "cat ../project/top"]).await;
    rig.end().await;
}

#[tokio::test]
async fn a_git_file_that_nothing_points_back_to_exposes_nothing() {
    let rig = project("mkdir ../other; echo 'gitdir: ../project/.git' >../other/.git", "other");
    assert_refused(&rig, &["git log", "ls ../project"]).await;
    rig.end().await;
}

#[tokio::test]
async fn a_repository_made_in_the_sandbox_gets_no_hook_or_setting_that_runs() {
    let rig = project("rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks", "project");
    rig.bash("git init -q nested && git -C nested config user.name Bo && cp /bin/true nested/.git/hooks/pre-commit")
        .await
        .unwrap();
    assert_refused(
        &rig,
        &["git -C nested config core.fsmonitor 'touch ran'", "rm .git/hooks", "touch hooks/pre-push"],
    )
    .await;
    let check = "cd project/nested; git status -s; git config user.name; ls; wc -c <.git/hooks/pre-commit";
    assert_eq!(outside(&rig, check), "Bo\n0\n");
    rig.end().await;
}

/// The hand makes these calls in its commands' place, so each must end as the kernel's own would.
#[tokio::test]
async fn files_behave_as_they_do_outside() {
    let rig = project("", "project");
    let script = include_str!("file_calls.sh");
    let expected = outside(&rig, &format!("mkdir plain; cd plain; {script}"));
    assert_eq!(rig.bash(&format!("(mkdir plain; cd plain; {script})")).await.unwrap(), expected);
    assert_refused(&rig, &["echo >/proc/1/mem", "echo >/proc/1/fd/2", "touch /proc/1/cwd/made"]).await;
    rig.end().await;
}

#[tokio::test]
async fn the_users_toolchain_works_and_is_left_unchanged() {
    let rig = project_on(Backend::Bwrap, "", "project");
    assert_has(
        &rig.bash("cargo init -q --vcs none && cargo test --offline").await.unwrap(),
        "test result: ok",
    );
    rig.bash("mkdir -p ~/.cache ~/.cargo && [ ! -e ~/.gitconfig ] && [ ! -w $(rustc --print sysroot)/lib ]")
        .await
        .unwrap();
    rig.end().await;
}

#[tokio::test]
async fn the_users_package_cache_takes_writes_and_is_left_unchanged() {
    let rig = project_on(Backend::Bwrap, "", "project");
    let file = format!("${{CARGO_HOME:-~/.cargo}}/registry/{}", rig.spec.session);
    rig.bash(&format!("touch {file} && ls $(dirname {file})/cache")).await.unwrap();
    outside(&rig, &format!("test ! -e {file}"));
    assert_refused(
        &rig,
        &["ls /run/reinsman/staging", "chmod 700 /run/reinsman/staging", "touch /usr/bin/x", "touch /x"],
    )
    .await;
    rig.end().await;
}

#[tokio::test]
async fn the_data_directory_is_hidden_and_the_home_is_refused() {
    let mut rig = project("", ".");
    assert_eq!(rig.bash("ls -A data").await.unwrap(), "(no output)");
    assert_refused(&rig, &["mv data moved", "touch data/file"]).await;
    rig.sandboxes.close(rig.spec.session).await;
    rig.spec.workspace = Workspace::Directory(std::env::home_dir().unwrap());
    assert_has(&rig.sandboxes.open(&rig.spec, 1).await.err().unwrap().to_string(), "home");
}
