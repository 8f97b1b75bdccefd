use std::{collections::HashSet, time::Duration};

use reinsman_snapshot::{Content, Error, ObjectId, Omit, Scope, Seen, SnapshotId, Stored, Worth};

use crate::{Rig, look, noise};

fn kept_paths(rig: &Rig, id: SnapshotId) -> Vec<String> {
    let leaves = rig.snapshots.leaves(id).expect("a listing").into_iter();
    let kept = leaves.filter(|(_, entry)| !matches!(entry.content, Content::LeftOut(_)));
    kept.map(|(path, _)| path.display().to_string()).collect()
}

#[test]
fn only_what_git_would_track_is_shared() {
    let mut rig = Rig::new(Scope::Users);
    rig.write(".gitignore", "\u{feff}built/\r\n*.log\r\n.env\r\n");
    rig.write("web/.gitignore", "!kept.log\n/own\n");
    rig.sh(
        "git init -q; echo local >> .git/info/exclude; cd web; mkdir built node_modules; git init -q inner
            touch built/{a,forced} a.log kept.log own local .env node_modules/a; git add -f built/forced",
    );
    rig.directory.path.push("web");
    let before = rig.take();
    let after = rig.span("echo '!.env' > .gitignore").after;
    let shared = rig.snapshots.shareable(&[before, after], Omit::Private).unwrap();
    assert_eq!(kept_paths(&rig, shared[0]), [".gitignore", "built/forced", "kept.log"]);
    assert_eq!(kept_paths(&rig, shared[1]), [".gitignore", "built/forced"]);
}

#[test]
fn an_ignored_file_stays_private_whatever_is_done_to_it() {
    let rig = Rig::new(Scope::Users);
    rig.sh("git init -q; mkdir config; echo secret > config/key; echo other > .env; echo $'/config/key\n.env' > .gitignore");
    let span = rig.span("mv config settings; cp .env .env.bak; echo >> .env; : > .gitignore; git add -A");
    let shared = rig.snapshots.shareable(&[span.before, span.after], Omit::Private).unwrap();
    assert_eq!(kept_paths(&rig, shared[1]), [".gitignore"]);
}

#[test]
fn another_directory_gets_no_private_file_and_no_hook() {
    for scope in [Scope::Users, Scope::Own] {
        let mut rig = Rig::new(scope.clone());
        rig.sh("git init -q; touch .git/hooks/pre-commit .env a; echo .env > .gitignore");
        let id = rig.take();
        rig.directory.path = rig.top.path().join("theirs");
        rig.directory.scope = Scope::Users;
        assert_eq!(rig.restore(id), []);
        assert_eq!(
            rig.sh("ls -A | xargs"),
            if scope == Scope::Own { ".env .gitignore a" } else { ".gitignore a" }
        );
    }
}

#[test]
fn a_snapshot_moves_to_another_store_only_whole() {
    let [here, there] = [Scope::Own, Scope::Own].map(Rig::new);
    here.write("a/b", noise(1, 1 << 20));
    let id = here.take();
    while let missing @ [_, ..] = &*there.snapshots.missing(id).unwrap() {
        assert!(matches!(there.snapshots.adopt(id), Err(Error::Missing(_))));
        there.snapshots.add_objects(missing.iter().map(|&id| here.snapshots.stored(id).unwrap())).unwrap();
    }
    there.snapshots.adopt(id).unwrap();
    there.restore(id);
    assert_eq!(look(&there.directory.path), look(&here.directory.path));
}

#[test]
fn a_stranger_has_no_claim_to_what_is_in_the_store() {
    let rig = Rig::new(Scope::Own);
    rig.write("secret", "text");
    let id = rig.take();
    let mut given = HashSet::from_iter(rig.snapshots.objects(id, None, &mut Seen::default()).unwrap());
    assert!(rig.snapshots.adopt_foreign(&[id], &given).is_ok());
    given.remove(&ObjectId::of(b"text"));
    assert!(matches!(rig.snapshots.adopt_foreign(&[id], &given), Err((0, Error::Missing(_)))));
}

/// The objects of a snapshot in the format of release 0.1, with one entry. Its root comes last.
fn flat(path: &str, content: &[u8]) -> [Vec<u8>; 2] {
    let page = [&[1, path.len() as u8], path.as_bytes(), content].concat();
    let root = [&[0, 1, 32][..], ObjectId::of(&page).as_bytes()].concat();
    [page, root]
}

#[test]
fn a_snapshot_whose_paths_lead_outside_is_refused() {
    const LINK: [u8; 3] = [2, 1, b't'];
    for path in ["../x", "/x", "a/b", ".", "..", ""] {
        let rig = Rig::new(Scope::Own);
        let objects = flat(path, &LINK);
        let ids = objects.each_ref().map(|bytes| ObjectId::of(bytes));
        rig.snapshots.add_objects(objects.map(|bytes| Stored { bytes, is_packed: false })).unwrap();
        let (_, error) = rig.snapshots.adopt_foreign(&ids[1..], &ids.into()).unwrap_err();
        assert!(error.to_string().contains("cannot be in a directory"), "{path}: {error}");
    }
}

#[test]
fn a_store_of_release_0_1_opens_even_if_its_first_opening_was_killed() {
    let mut rig = Rig::new(Scope::Own);
    let file = [&[1, 0xa4, 3, 4, 1, 32][..], ObjectId::of(b"text").as_bytes()].concat();
    let [page, root] = flat("a", &file);
    let id = ObjectId::of(&root);
    std::fs::create_dir_all(rig.database().with_file_name("")).unwrap();
    let old = rusqlite::Connection::open(rig.database()).unwrap();
    old.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
        CREATE TABLE objects (id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
        CREATE TABLE roots (id BLOB PRIMARY KEY, used_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;",
    )
    .unwrap();
    for bytes in [b"text".to_vec(), page, root] {
        old.execute("INSERT INTO objects VALUES (?1, 0, ?2)", (ObjectId::of(&bytes).as_bytes(), &bytes))
            .unwrap();
    }
    old.execute("INSERT INTO roots VALUES (?1, 0)", [id.as_bytes()]).unwrap();
    // The migration stops at its last table, as a kill would stop it.
    old.execute_batch("CREATE TABLE erasures (in_the_way)").unwrap();
    assert!(rig.snapshots.has(id).is_err());
    old.execute_batch("DROP TABLE erasures").unwrap();

    for _ in 0..2 {
        rig.reopen();
        rig.sh("rm -f a");
        assert_eq!((rig.restore(id), rig.sh("cat a; stat -c %a a")), (vec![], "text644".into()));
        rig.snapshots.collect([(id, Worth::Moment)].into(), Duration::ZERO).unwrap();
    }
}
