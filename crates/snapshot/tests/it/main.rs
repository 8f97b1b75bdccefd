use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_snapshot::{ChangeKind, Error, MAX_FILE_BYTES, ObjectId, Reason, Scope, SnapshotId, Snapshots};
use tempfile::TempDir;

struct Rig {
    top: TempDir,
    snapshots: Snapshots,
    dir: PathBuf,
}

impl Rig {
    fn new() -> Self {
        let top = tempfile::tempdir().expect("a temporary folder");
        let (snapshots, dir) = (Snapshots::new(&top.path().join("data")), top.path().join("work"));
        fs::create_dir(&dir).expect("a new folder");
        Self { top, snapshots, dir }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().expect("it is inside"))
            .and_then(|()| fs::write(path, text))
            .expect("a file");
    }

    fn take(&self, scope: Scope) -> SnapshotId {
        self.snapshots.take(&self.dir, scope).expect("a snapshot").id
    }
}

/// Each path's mode, and its bytes or its link's target.
fn look(dir: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut seen = BTreeMap::new();
    for item in fs::read_dir(dir).expect("a folder").flatten() {
        let (about, name) = (item.metadata().expect("it exists"), PathBuf::from(item.file_name()));
        let target = fs::read_link(item.path()).map(|target| target.into_os_string().into_encoded_bytes());
        seen.insert(
            name.clone(),
            (about.permissions().mode(), target.or(fs::read(item.path())).unwrap_or_default()),
        );
        if about.is_dir() {
            seen.extend(look(&item.path()).into_iter().map(|(path, state)| (name.join(path), state)));
        }
    }
    seen
}

fn change_at_random(dir: &Path, random: &mut fastrand::Rng) {
    let names: [&[u8]; 6] = [b"a", b"a.b", b"a b\n", b"\xff\xfe", "ключ".as_bytes(), b".git"];
    let folders =
        look(dir).into_iter().filter(|(_, (mode, _))| mode >> 12 == 4).map(|(path, _)| dir.join(path));
    let folders = Vec::from_iter(folders.chain([dir.to_owned()]));
    let path =
        folders[random.usize(..folders.len())].join(OsStr::from_bytes(names[random.usize(..names.len())]));
    let kind = random.u8(..8);
    if kind > 0 {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
    }
    let mode = Permissions::from_mode([0o700, 0o755, 0o775][random.usize(..3)]);
    match kind {
        0 if !path.is_symlink() => fs::set_permissions(path, mode).unwrap_or(()),
        1..=3 => fs::write(path, vec![random.u8(..); random.usize(..3)]).expect("a file"),
        4 | 5 => fs::create_dir(path).expect("a folder"),
        6 => symlink("/nowhere/..", path).expect("a link"),
        _ => {}
    }
}

#[test]
fn any_moment_is_restored_from_any_other() {
    for seed in 0..12 {
        let (rig, mut random, mut moments) = (Rig::new(), fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..12 {
            (0..6).for_each(|_| change_at_random(&rig.dir, &mut random));
            moments.push((rig.take(Scope::Own), look(&rig.dir)));
        }
        random.shuffle(&mut moments);
        for (id, then) in moments {
            assert!(rig.snapshots.restore(id, &rig.dir, Scope::Own).unwrap().is_empty());
            assert_eq!((look(&rig.dir), rig.take(Scope::Own)), (then, id), "seed {seed}");
        }
    }
}

#[test]
fn one_change_among_many_files_adds_little() {
    let (rig, mut seen) = (Rig::new(), HashSet::new());
    (0..3000).for_each(|n| rig.write(&format!("file{n}"), &n.to_string()));
    rig.write("large", &"0123456789".repeat(300_000));
    rig.snapshots.objects(rig.take(Scope::Own), &mut seen).unwrap();
    rig.write("file1500", "new!");
    let id = rig.take(Scope::Own);
    let added = rig.snapshots.objects(id, &mut seen).unwrap();
    assert_eq!(added.len(), 3);
    assert!(added.iter().map(|&id| rig.snapshots.object(id).unwrap().len()).sum::<usize>() < 50_000);
    assert_eq!(rig.snapshots.read(id, "large".as_ref()).unwrap(), fs::read(rig.dir.join("large")).unwrap());
}

#[test]
fn what_is_left_out_is_never_touched() {
    let rig = Rig::new();
    rig.write(".gitignore", "\u{feff}built/\r\n*.log\r\n");
    rig.write("sub/.gitignore", "!kept.log\n/own\n");
    for path in [".git/HEAD", "built/a", "a.log", "sub/kept.log", "sub/own", "own", "later"] {
        rig.write(path, "old");
    }
    fs::File::create(rig.dir.join("huge")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    let taken = rig.snapshots.take(&rig.dir, Scope::Users).unwrap();
    let ignored = |path: &str| (PathBuf::from(path), Reason::Ignored);
    let huge = ("huge".into(), Reason::TooLarge);
    assert_eq!(
        taken.left_out,
        [ignored(".git"), ignored("a.log"), ignored("built"), huge, ignored("sub/own")]
    );

    rig.write(".gitignore", "later\n");
    for path in [".git/HEAD", "built/a", "a.log", "sub/kept.log", "huge", "later"] {
        rig.write(path, "new");
    }
    assert_eq!(rig.snapshots.restore(taken.id, &rig.dir, Scope::Users).unwrap(), [PathBuf::from("later")]);
    let read = |path| fs::read_to_string(rig.dir.join(path)).unwrap();
    assert_eq!([".git/HEAD", "built/a", "a.log", "huge", "later"].map(read), ["new"; 5]);
    assert_eq!(read("sub/kept.log"), "old");
}

#[test]
fn a_link_put_in_place_of_a_folder_is_not_written_through() {
    let rig = Rig::new();
    rig.write("sub/file", "inside");
    let (id, outside) = (rig.take(Scope::Own), rig.top.path().join("outside"));
    fs::create_dir(&outside).unwrap();
    fs::remove_dir_all(rig.dir.join("sub")).unwrap();
    symlink(&outside, rig.dir.join("sub")).unwrap();
    rig.snapshots.restore(id, &rig.dir, Scope::Own).unwrap();
    assert!(look(&outside).is_empty() && rig.dir.join("sub/file").exists());
}

#[test]
fn a_snapshot_with_hooks_plants_none_in_a_user_s_directory() {
    let rig = Rig::new();
    rig.write(".git/hooks/pre-commit", "x");
    let theirs = rig.top.path().join("theirs");
    rig.snapshots.restore(rig.take(Scope::Own), &theirs, Scope::Users).unwrap();
    assert!(look(&theirs).is_empty());
}

#[test]
fn changes_are_listed_and_shown() {
    let rig = Rig::new();
    rig.write("a", "one\n");
    rig.write("gone", "\0");
    let before = rig.take(Scope::Own);
    rig.write("a", "two\n");
    fs::rename(rig.dir.join("gone"), rig.dir.join("new")).unwrap();
    let after = rig.take(Scope::Own);
    let kinds = Vec::from_iter(rig.snapshots.diff(before, after).unwrap().iter().map(|change| change.kind));
    assert_eq!(kinds, [ChangeKind::Modified, ChangeKind::Removed, ChangeKind::Added]);
    let patch = rig.snapshots.patch(before, after).unwrap();
    assert!(patch.starts_with("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"), "{patch}");
    assert!(patch.ends_with("Binary or large files /dev/null and b/new differ\n"), "{patch}");
}

#[test]
fn a_snapshot_moves_to_another_store_only_whole() {
    let (here, there) = (Rig::new(), Rig::new());
    here.write("a/b", "text");
    let id = here.take(Scope::Own);
    while let missing @ [_, ..] = &*there.snapshots.missing(id).unwrap() {
        assert!(matches!(there.snapshots.adopt(id), Err(Error::Missing(_))));
        there.snapshots.add_objects(missing.iter().map(|&id| here.snapshots.object(id).unwrap())).unwrap();
    }
    there.snapshots.adopt(id).unwrap();
    there.snapshots.restore(id, &there.dir, Scope::Own).unwrap();
    assert_eq!(look(&there.dir), look(&here.dir));
}

#[test]
fn a_snapshot_whose_paths_lead_outside_is_refused() {
    for path in ["../x", "/x", "a/b", "."] {
        // One entry, which is a link to `t`.
        let page = [&[1, path.len() as u8], path.as_bytes(), &[2, 1, b't']].concat();
        let hash = blake3::hash(&page);
        let root = [&[0, 1, 32][..], hash.as_bytes()].concat();
        let (rig, id) = (Rig::new(), ObjectId::of(&root));
        rig.snapshots.add_objects([page, root]).unwrap();
        assert!(
            rig.snapshots.adopt(id).unwrap_err().to_string().contains("cannot be in a directory"),
            "{path}"
        );
    }
}

#[test]
fn collection_keeps_what_is_live_or_recent_and_nothing_else() {
    let rig = Rig::new();
    rig.write("shared", "both");
    rig.write("a", "first");
    let first = rig.take(Scope::Own);
    rig.write("a", "second");
    let second = rig.take(Scope::Own);
    assert_eq!(rig.snapshots.collect([], Duration::from_secs(600)).unwrap(), 0);
    assert_eq!(rig.snapshots.collect([first], Duration::ZERO).unwrap(), 3);
    assert!(!rig.snapshots.has(second).unwrap());
    assert_eq!(rig.snapshots.read(first, "shared".as_ref()).unwrap(), b"both");
    assert_eq!(rig.snapshots.read(rig.take(Scope::Own), "a".as_ref()).unwrap(), b"second");
}
