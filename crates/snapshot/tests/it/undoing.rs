use std::{collections::BTreeMap, fs, path::PathBuf, thread, time::Duration};

use reinsman_snapshot::{Directory, Look, Manner, Obstacle, Recorded, Recorder, Scope, Span};

use crate::{Rig, look};

#[test]
fn later_changes_stay_and_are_merged_where_they_can_be() {
    let rig = Rig::new(Scope::Users);
    rig.sh("seq 9 | tee merged clashes mode removed");
    let span = rig.span("sed -i s/1/agent/ merged clashes mode removed; mkdir new; touch new/a");
    rig.sh(
        "sed -i s/9/user/ merged; sed -i s/agent/user/ clashes; chmod 700 mode; rm removed; touch new/mine",
    );
    let plan = rig.undo(&[span], Manner::Gentle);
    assert_eq!(plan.clashes, [PathBuf::from("clashes")]);
    let state = rig.sh("sed -sn '1p;$p' merged clashes mode | xargs; stat -c %a mode; ls . new | xargs");
    assert_eq!(state, "1 user user 9 1 9\n700\n.: clashes merged mode new new: mine");
    rig.undo(&[span], Manner::Forced);
    assert_eq!(rig.sh("head -1 clashes"), "1");
}

#[test]
fn a_dependency_tree_goes_whole_or_stays_whole() {
    let rig = Rig::new(Scope::Users);
    rig.write("node_modules/a", "1");
    let span = rig.span("touch node_modules/b; mkdir -p target/debug; touch target/{CACHEDIR.TAG,debug/a}");
    let plan = rig.undo(&[span], Manner::Gentle);
    assert_eq!(rig.sh("ls . node_modules | xargs"), ".: node_modules node_modules: a b");
    assert_eq!(Vec::from_iter(plan.unrestored.iter().map(|it| &it.obstacle)), [&Obstacle::Rebuildable]);
}

#[test]
fn what_was_too_large_to_keep_is_removed_only_by_force_and_if_it_was_made_anew() {
    let rig = Rig::with_budget(Scope::Users, 64 << 20);
    let span = rig.span("truncate -s 1T made");
    assert_eq!(rig.undo(&[span], Manner::Gentle).unrestored[0].obstacle, Obstacle::OnlyCopy);
    rig.undo(&[span], Manner::Forced);
    rig.sh("truncate -s 1G theirs");
    let plan = rig.undo(&[rig.span("mv theirs moved")], Manner::Forced);
    assert_eq!((rig.sh("ls"), plan.unrestored.len()), ("moved".into(), 2));
}

#[test]
fn a_dependency_tree_that_was_moved_or_edited_since_is_not_removed() {
    let mut rig = Rig::new(Scope::Users);
    rig.write("app/node_modules/a", "1");
    rig.undo(&[rig.span("mv app web")], Manner::Gentle);
    let span = rig.span("mkdir -p node_modules/b; touch node_modules/b/c; sleep 0.05");
    rig.reopen();
    rig.write("node_modules/b/c", "my fix");
    rig.snapshots.take(&rig.directory, Look::Exhaustive).unwrap();
    rig.undo(&[span], Manner::Gentle);
    assert_eq!(rig.sh("cat web/node_modules/a node_modules/b/c"), "1my fix");
}

#[test]
fn a_restoration_that_was_cut_off_between_a_file_and_a_folder_is_finished() {
    for (first, span, half_way) in [
        ("mkdir m; touch m/{a,b}", "rm -r m; touch m", "rm m; mkdir m; touch m/a"),
        ("touch m", "rm m; mkdir m; touch m/{a,b}", "rm m/a"),
    ] {
        let rig = Rig::new(Scope::Users);
        rig.sh(first);
        let wanted = look(&rig.directory.path);
        let span = rig.span(span);
        rig.sh(half_way);
        assert_eq!(rig.snapshots.restore(&rig.directory, span.before, Some(span.after)).unwrap(), []);
        assert_eq!(look(&rig.directory.path), wanted);
    }
}

#[test]
fn after_a_kill_the_worker_s_changes_are_told_from_later_ones() {
    let mut rig = Rig::new(Scope::Users);
    rig.sh("touch both removed");
    let mut recorder = rig.snapshots.recorder(rig.directory.clone());
    recorder.begin(None, || false).unwrap();
    rig.sh("echo 1 > both; mkdir new; sleep 0.2; touch new/a; sleep 0.1");
    drop(recorder);
    rig.reopen();
    rig.sh("sleep 0.1; echo 2 > both; rm removed; touch new/mine");
    let after = rig.take();
    let work = rig.snapshots.killed_work("agent", after, false).unwrap().unwrap();
    assert_eq!(rig.changes(Span { before: work.before, after }), ["Added new/a"]);
    assert_eq!(work.contested, [PathBuf::from("both")]);
}

#[test]
fn another_worker_s_changes_are_not_this_one_s() {
    let rig = Rig::new(Scope::Users);
    let mut slow = rig.snapshots.recorder(rig.directory.clone());
    let mut quick = rig.snapshots.recorder(Directory { owner: "other".into(), ..rig.directory.clone() });
    slow.begin(None, || false).unwrap();
    rig.write("slow", "");
    quick.begin(None, || false).unwrap();
    rig.write("quick", "");
    assert_eq!(rig.changes(end(&mut quick)), ["Added quick"]);
    assert_eq!(rig.changes(end(&mut slow)), ["Added slow"]);
}

#[test]
fn an_undo_is_not_the_work_of_someone_whose_command_is_running() {
    let rig = Rig::new(Scope::Users);
    let span = rig.span("touch made");
    let mut other = rig.snapshots.recorder(Directory { owner: "other".into(), ..rig.directory.clone() });
    other.begin(None, || false).unwrap();
    rig.undo(&[span], Manner::Gentle);
    assert_eq!(rig.changes(end(&mut other)), [""; 0]);
}

fn end(recorder: &mut Recorder) -> Span {
    let Recorded { before, after, .. } =
        recorder.end(Look::Quick, None, || false, || false).expect("a snapshot");
    recorder.logged();
    Span { before, after }
}

/// Files of lines, each of which is written once. So it is plain whose each is, and when one is lost.
struct Story {
    rig: Rig,
    random: fastrand::Rng,
    lines: usize,
}

impl Story {
    /// Each writer has lines of its own in a shared file, far enough apart to be merged, and files of its own.
    fn change(&mut self, who: &str) {
        self.lines += 1;
        let line = format!("{who}-{}", self.lines);
        let folder = ["", "a/", "a/b/", "ignored/"][self.random.usize(..4)];
        let own = format!("{folder}{who}{}", self.random.u8(..3));
        match self.random.u8(..5) {
            0 => fs::remove_file(self.rig.path(&own)).unwrap_or(()),
            1 => {
                let text = fs::read_to_string(self.rig.path("shared")).expect("the shared file");
                let mut lines = Vec::from_iter(text.lines());
                lines[if who == "user" { 0 } else { 8 }] = &line;
                self.rig.write("shared", lines.join("\n") + "\n");
            }
            _ => self.rig.write(&own, line),
        }
    }

    fn lines_of(&self, who: &str) -> BTreeMap<PathBuf, String> {
        let files = look(&self.rig.directory.path)
            .into_iter()
            .map(|(path, (_, bytes))| (path, String::from_utf8(bytes).expect("text")));
        files
            .filter_map(|(path, text)| {
                Some((path, text.lines().find(|line| line.starts_with(who))?.to_owned()))
            })
            .collect()
    }

    /// A restoration that is killed after some of its files, and then run again.
    fn restore(&mut self, found: reinsman_snapshot::SnapshotId, target: reinsman_snapshot::SnapshotId) {
        let was = look(&self.rig.directory.path);
        self.rig.snapshots.restore(&self.rig.directory, target, Some(found)).expect("a restoration");
        let is = look(&self.rig.directory.path);
        for (path, (mode, bytes)) in was.iter().filter(|&(path, state)| is.get(path) != Some(state)) {
            if mode >> 12 == 8 && self.random.bool() {
                self.rig.write(path.to_str().expect("a plain name"), bytes);
            }
        }
        self.rig.reopen();
        assert_eq!(
            self.rig.snapshots.restore(&self.rig.directory, target, Some(found)).expect("a restoration"),
            []
        );
    }
}

#[test]
fn no_byte_of_the_agent_s_or_the_user_s_is_lost_among_kills_and_undos() {
    for seed in 0..12 {
        let mut story =
            Story { rig: Rig::new(Scope::Users), random: fastrand::Rng::with_seed(seed), lines: 0 };
        story.rig.sh("seq 9 > shared; echo ignored > .gitignore");
        for _turn in 0..4 {
            let at_start = story.lines_of("agent");
            let mut recorder = story.rig.snapshots.recorder(story.rig.directory.clone());
            let mut spans = Vec::new();
            for _call in 0..3 {
                (0..story.random.u8(..3)).for_each(|_| story.change("user"));
                recorder.begin(None, || false).unwrap();
                (0..3).for_each(|_| story.change("agent"));
                if story.random.u8(..4) == 0 {
                    // A kill in the middle of the call. File times come from a coarse clock.
                    story.rig.take();
                    drop(recorder);
                    story.rig.reopen();
                    thread::sleep(Duration::from_millis(20));
                    story.rig.write("user-after-a-kill", format!("user-{}", story.lines));
                    recorder = story.rig.snapshots.recorder(story.rig.directory.clone());
                }
                spans.push(end(&mut recorder));
            }
            drop(recorder);
            story.change("user");
            let [agents, users] = ["agent", "user"].map(|who| story.lines_of(who));

            let found = story.rig.take();
            let undo = story.rig.snapshots.plan(&spans, found, Manner::Gentle).unwrap();
            story.restore(found, undo.target);
            assert_eq!((story.lines_of("agent"), story.lines_of("user")), (at_start, users), "seed {seed}");
            if story.random.bool() {
                story.change("user");
                let users = story.lines_of("user");
                story.rig.undo(&[Span { before: found, after: undo.target }], Manner::Gentle);
                assert_eq!((story.lines_of("agent"), story.lines_of("user")), (agents, users), "seed {seed}");
            }
        }
    }
}
