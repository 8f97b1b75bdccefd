use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use reinsman_snapshot::{Look, Obstacle, Scope, Seen, Span};

use crate::{Rig, look, noise};

fn change_at_random(dir: &Path, random: &mut fastrand::Rng) {
    let names: [&[u8]; 6] = [b"a", b"a.b", b"a b\n", b"\xff\xfe", "ключ".as_bytes(), b".git"];
    let folders =
        look(dir).into_iter().filter(|(_, (mode, _))| mode >> 12 == 4).map(|(path, _)| dir.join(path));
    let folders = Vec::from_iter(folders.chain([dir.to_owned()]));
    let mut any_path =
        || folders[random.usize(..folders.len())].join(OsStr::from_bytes(names[random.usize(..names.len())]));
    let [path, other] = [any_path(), any_path()];
    let kind = random.u8(..11);
    if (1..8).contains(&kind) {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
    }
    let mode = Permissions::from_mode([0o700, 0o755, 0o2775][random.usize(..3)]);
    match kind {
        0 if !path.is_symlink() => fs::set_permissions(path, mode).unwrap_or(()),
        1..=3 => fs::write(path, vec![random.u8(..); random.usize(..3)]).expect("a file"),
        4 | 5 => fs::create_dir(path).expect("a folder"),
        6 => symlink("/nowhere/..", path).expect("a link"),
        8 | 9 => fs::rename(path, other).unwrap_or(()),
        10 => fs::write(path, [random.u8(..)]).unwrap_or(()),
        _ => {}
    }
}

#[test]
fn any_moment_is_restored_from_any_other() {
    // Someone's directory has a journal, and a small folder of ours is walked.
    for (seed, scope) in (0..16).zip([Scope::Own, Scope::Users].into_iter().cycle()) {
        let rig = Rig::new(scope);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut moments = Vec::new();
        for _ in 0..12 {
            (0..6).for_each(|_| change_at_random(&rig.directory.path, &mut random));
            moments.push((rig.take(), look(&rig.directory.path)));
        }
        random.shuffle(&mut moments);
        for (id, then) in moments {
            assert_eq!(rig.restore(id), []);
            assert_eq!(look(&rig.directory.path), then, "seed {seed}");
            assert_eq!(rig.snapshots.diff(id, rig.take()).unwrap(), [], "seed {seed}");
        }
    }
}

#[test]
fn a_small_change_adds_little_whatever_surrounds_it() {
    let rig = Rig::new(Scope::Own);
    let mut large = noise(1, 6 << 20);
    (0..3000).for_each(|n| rig.write(&format!("file{n}"), n.to_string()));
    rig.write("large", &large);
    let before = rig.take();
    large.splice(100..100, *b"a line put near the start");
    rig.write("large", &large);
    rig.write("file1500", "new!");
    let after = rig.take();
    let added = rig.snapshots.objects(after, Some(before), &mut Seen::default()).unwrap();
    assert!(added.iter().map(|&id| rig.snapshots.object(id).unwrap().len()).sum::<usize>() < 150_000);
    let mut read = Vec::new();
    let take = |piece: &[u8]| {
        read.extend_from_slice(piece);
        true
    };
    rig.snapshots.read(after, "large".as_ref(), take).unwrap();
    assert!(read == large);
}

#[test]
fn a_change_through_another_name_is_seen() {
    let rig = Rig::new(Scope::Users);
    rig.write("src/a", "one");
    assert_eq!(rig.changes(rig.span("ln src/a b; echo two >> b")), ["Added b", "Modified src/a"]);

    let before = rig.take();
    rig.sh("ln src/a ../outside; echo three >> ../outside");
    let after = rig.snapshots.take(&rig.directory, Look::Thorough).unwrap();
    assert_eq!(rig.changes(Span { before, after }), ["Modified b", "Modified src/a"]);
}

#[test]
fn a_later_process_sees_what_changed_meanwhile() {
    let mut rig = Rig::new(Scope::Users);
    rig.sh("mkdir a b; echo 1 > a/f; echo 2 > b/f; touch -r a/f b/f; sleep 0.03");
    let before = rig.take();
    rig.reopen();
    rig.sh("mv a c; mv b a; mv c b");
    assert_eq!(rig.changes(Span { before, after: rig.take() }), ["Modified a/f", "Modified b/f"]);
}

#[test]
fn a_dependency_tree_is_summed_up_and_not_stored() {
    let rig = Rig::new(Scope::Users);
    rig.write("web/node_modules/a/index.js", noise(2, 1 << 20));
    rig.sh("mkdir -p .venv/bin; touch .venv/pyvenv.cfg .venv/bin/activate");
    let span =
        rig.span("echo >> .venv/bin/activate; mkdir web/node_modules/b; touch web/node_modules/b/{1,2}");
    assert_eq!(rig.changes(span), ["Modified .venv/", "Modified web/node_modules/"]);
    assert_eq!(rig.snapshots.diff(span.before, span.after).unwrap()[1].files, Some(2));
    assert!(rig.snapshots.bytes_of("agent").unwrap() < 100_000);
}

#[test]
fn no_marker_makes_a_dependency_tree_of_someone_s_work() {
    let rig = Rig::new(Scope::Users);
    rig.sh("git init -q; mkdir -p notes env/bin node_modules; echo 1 | tee notes/a env/main.py node_modules/ours.js
            touch env/pyvenv.cfg; git add node_modules");
    rig.take();
    rig.sh("touch notes/CACHEDIR.TAG");
    let then = rig.take();
    rig.sh("rm -r notes env node_modules");
    assert_eq!(rig.restore(then), []);
    assert_eq!(rig.sh("cat notes/a env/main.py node_modules/ours.js"), "1\n1\n1");
}

#[test]
fn the_largest_things_go_without_when_there_is_no_room_for_all() {
    let rig = Rig::with_budget(Scope::Users, 80 << 20);
    rig.sh("mkdir -p src photos; echo 1 > src/a; truncate -s 30M src/weights; truncate -s 10M data
            for n in $(seq 100); do truncate -s 1M photos/$n; done");
    let expected = [(PathBuf::from("photos"), 100 << 20), ("src/weights".into(), 30 << 20)];
    assert_eq!(rig.snapshots.too_large(rig.take()).unwrap(), expected);
}

#[test]
fn a_folder_of_ours_comes_back_with_its_times_and_holes() {
    let rig = Rig::new(Scope::Own);
    rig.sh("echo 1 > old; touch -d 2001-01-01 old; chmod 4755 old; truncate -s 70M sparse");
    let then = rig.take();
    rig.sh("rm old sparse");
    rig.restore(then);
    assert_eq!(rig.sh("date -r old +%Y; stat -c %a old; stat -c %s sparse"), "2001\n4755\n73400320");
    assert!(fs::metadata(rig.path("sparse")).unwrap().blocks() < 2048);
}

#[test]
fn a_link_put_in_place_of_a_folder_is_not_written_through() {
    let rig = Rig::new(Scope::Own);
    rig.write("sub/file", "inside");
    let span = rig.span("mkdir ../outside; rm -r sub; ln -s ../outside sub");
    rig.restore(span.before);
    assert!(look(&rig.top.path().join("outside")).is_empty() && rig.path("sub/file").exists());
}

#[test]
fn changes_are_listed_and_shown() {
    let rig = Rig::new(Scope::Own);
    rig.write("a", "one\n");
    rig.write("gone", "\0");
    let span = rig.span("echo two > a; mv gone new");
    assert_eq!(rig.changes(span), ["Modified a", "Removed gone", "Added new"]);
    let patch = rig.snapshots.patch(span.before, span.after).unwrap();
    assert!(patch.starts_with("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"), "{patch}");
    assert!(patch.ends_with("Binary or large files /dev/null and b/new differ\n"), "{patch}");
}

#[test]
fn damage_is_never_restored_and_a_sound_copy_mends_it() {
    let rig = Rig::new(Scope::Users);
    let content = noise(3, 600);
    rig.write("account", &content);
    rig.write("other", "sound");
    let span = rig.span("echo emptied | tee account other");
    let database = rusqlite::Connection::open(rig.database()).unwrap();
    assert_eq!(
        database.execute("UPDATE objects SET bytes = zeroblob(600) WHERE bytes = ?1", [&content]),
        Ok(1)
    );

    let [failed] = &rig.restore(span.before)[..] else { panic!("one file is damaged") };
    assert!(failed.path == Path::new("account") && matches!(failed.obstacle, Obstacle::Failed(_)));
    assert_eq!(rig.sh("cat account other; ls -A | wc -l"), "emptied\nsound2");
    assert_eq!(rig.snapshots.count_damage().unwrap(), 1);

    rig.write("copy", &content);
    rig.take();
    assert_eq!((rig.snapshots.count_damage().unwrap(), rig.restore(span.before)), (0, vec![]));
    assert_eq!(fs::read(rig.path("account")).unwrap(), content);
}
