use reinsman_snapshot::{Branch, Manner, Scope};

use crate::Rig;

/// All that a user would miss.
const STATE: &str = "git for-each-ref; git stash list; git log --format=%s; git symbolic-ref HEAD; git status --short; git fsck --no-dangling";

fn repository() -> Rig {
    let rig = Rig::new(Scope::Users);
    rig.sh("git init -qb main; for n in 1 2 3; do echo $n > a; git add a; git commit -qm commit-$n; done
            git tag v1; git branch topic/x HEAD~; git pack-refs --all; git branch loose HEAD~2
            for n in 1 2; do echo stash-$n > a; git stash -q; done; echo staged > b; git add b");
    rig
}

#[test]
fn destroyed_history_comes_back() {
    for script in [
        "rm -rf .git",
        "rm -rf .git; git init -qb main; git add .; git commit -qm new",
        "rm -rf .git/objects/* .git/refs/heads",
        "git branch -D loose topic/x; git tag -d v1",
        "git stash clear",
        "git stash drop -q 'stash@{1}'",
        "git reset -q --hard; git stash pop -q",
        "git commit -q --amend -m amended",
        "git reset -q --hard HEAD~2; git stash clear; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git checkout -q -f loose",
        "echo more > c; git add c",
    ] {
        let rig = repository();
        let before = rig.sh(STATE);
        let span = rig.span(script);
        assert!(rig.changes(span).iter().any(|change| change.ends_with(" .git/")), "{script}");
        let plan = rig.undo(&[span], Manner::Gentle);
        assert_eq!((rig.sh(STATE), plan.branches), (before, vec![]), "{script}");
    }
}

#[test]
fn new_commits_stay_and_are_named() {
    let rig = repository();
    let plan =
        rig.undo(&[rig.span("echo new > a; git commit -qam 'by the agent'; git gc -q")], Manner::Gentle);
    assert_eq!(rig.sh("git log -1 --format=%s; cat a; git status --short"), "by the agent\n3\n M a");
    let [Branch::Stays { name, commits, .. }] = &plan.branches[..] else { panic!("{plan:?}") };
    assert_eq!(
        (&**name, &commits[..]),
        ("main", &[(rig.sh("git rev-parse HEAD"), "by the agent".into())][..])
    );
}

#[test]
fn work_on_a_new_branch_stays_there_and_the_checkout_goes_back() {
    let rig = repository();
    let span = rig.span("git checkout -qb try; echo new > a; git commit -qam tried");
    rig.sh("git status");
    rig.undo(&[span], Manner::Gentle);
    assert_eq!(
        rig.sh("git branch --show-current; git status --short; git log -1 --format=%s try"),
        "main\nA  b\ntried"
    );
}

#[test]
fn a_branch_that_the_user_has_moved_since_is_not_moved_back() {
    let rig = repository();
    let span = rig.span("git reset -q --hard HEAD~; git stash clear");
    rig.sh("git commit -q --allow-empty -m mine; echo mine > a; git stash -q; git checkout -q .");
    let plan = rig.undo(&[span], Manner::Gentle);
    let [Branch::Recovered { as_name, .. }] = &plan.branches[..] else { panic!("{plan:?}") };
    assert_eq!(
        rig.sh(&format!("git log -1 --format=%s; git log -1 --format=%s {as_name}")),
        "mine\ncommit-3"
    );
    assert_eq!(rig.sh("for n in 0 1 2; do git show stash@{$n}:a; done"), "mine\nstash-2\nstash-1");
}

#[test]
fn a_ref_comes_back_with_the_objects_that_the_user_has_cleared_away_since() {
    let rig = repository();
    let span = rig.span("git stash clear");
    rig.sh("git gc -q --prune=now");
    rig.undo(&[span], Manner::Gentle);
    assert_eq!(rig.sh("git fsck --no-dangling; git show stash@{1}:a"), "stash-1");
}

#[test]
fn looking_at_a_repository_is_no_change_and_steering_it_is_listed() {
    let rig = repository();
    assert_eq!(rig.changes(rig.span("touch a; git status; git log; git diff")), [""; 0]);
    let span = rig.span("echo hidden >> .git/info/exclude; touch hidden .git/hooks/pre-push");
    assert_eq!(
        rig.changes(span),
        ["Added .git/hooks/pre-push", "Modified .git/info/exclude", "Added hidden"]
    );
}

#[test]
fn a_new_repository_goes_unless_the_user_has_committed_to_it() {
    for (users, left) in [("true", ""), ("git -C lib commit -q --allow-empty -m mine", "lib")] {
        let rig = Rig::new(Scope::Users);
        let span = rig.span("git init -q lib; git -C lib commit -q --allow-empty -m first");
        rig.sh(users);
        rig.undo(&[span], Manner::Gentle);
        assert_eq!(rig.sh("ls; [ ! -e lib ] || git -C lib fsck --no-dangling"), left);
    }
}
