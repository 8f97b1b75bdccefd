//! Keeping two directories in step, with no sandbox between them.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::Path,
    process::Command,
    time::UNIX_EPOCH,
};

use reinsman_hand::mirror::{MAX_BYTES, Replica};
use tempfile::TempDir;

use crate::assert_has;

fn side() -> (TempDir, Replica) {
    let dir = TempDir::new().unwrap();
    let replica = Replica::new(dir.path().into());
    (dir, replica)
}

fn changes(from: &mut Replica) -> Vec<u8> {
    let mut bytes = Vec::new();
    from.send(&mut bytes).unwrap();
    bytes
}

fn described(dir: &Path) -> String {
    let script = "find . -mindepth 1 -printf '%p %y %m %l' -type f -printf ' %T@ ' -exec cat {} ';' , -printf '\\n' | sort";
    String::from_utf8_lossy(
        &Command::new("sh").args(["-c", script]).current_dir(dir).output().unwrap().stdout,
    )
    .into()
}

#[test]
fn random_changes_on_either_side_arrive_and_nothing_is_sent_twice() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut sides = [side(), side()];
    for round in 0..40 {
        random.shuffle(&mut sides);
        let [(here, ours), (there, theirs)] = &mut sides;
        let is_new_brain = round % 5 == 4;
        for step in 0..4 {
            let mut path = here.path().to_owned();
            while path == here.path() || path.is_dir() && !path.is_symlink() && random.bool() {
                path.push(OsStr::from_bytes([&b"a"[..], b"b c", b"\xff"][random.usize(..3)]));
            }
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
            match random.u8(..6) {
                0 => {}
                1 => symlink("../a", &path).unwrap(),
                2 | 3 => fs::create_dir(&path).unwrap(),
                _ => {
                    fs::write(&path, format!("{round:02}{step}")).unwrap();
                    fs::set_permissions(&path, Permissions::from_mode([0o644, 0o755][random.usize(..2)]))
                        .unwrap();
                    // As in archives whose files all have one time. Only a first comparison needs it to differ.
                    if !is_new_brain {
                        File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
                    }
                }
            }
        }
        if is_new_brain {
            let mut listing = Vec::new();
            theirs.tell(&mut listing).unwrap();
            ours.learn(&listing[..]).unwrap();
        }
        theirs.receive(&changes(ours)[..]).unwrap();
        assert_eq!(described(there.path()), described(here.path()), "round {round}");
        assert_eq!((changes(ours), changes(theirs)), (vec![], vec![]), "round {round}");
    }
}

#[test]
fn whatever_a_peer_sends_stays_inside_the_root_and_the_limits() {
    let outside = TempDir::new().unwrap();
    fs::write(outside.path().join("kept"), "").unwrap();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let file = |path, size: u64| [&b"f"[..], &text(path), &[0; 4], &size.to_be_bytes(), &[0; 12]].concat();
    let link = |path| [&b"l"[..], &text(path), &text(outside.path().to_str().unwrap())].concat();
    let absolute = format!("{}/new", outside.path().display());
    for (bytes, cause) in [
        (file("../new", 0), "leads outside"),
        (file(&absolute, 0), "leads outside"),
        ([link("door"), file("door/new", 0)].concat(), "Not a directory"),
        ([link("door"), b"-".into(), text("door/kept"), b"?".into(), text("a")].concat(), "unknown kind"),
        (link(""), "root"),
        (file("no/parent", 0), "before its directory"),
        (file("vast", MAX_BYTES + 1), "more than 16 GiB"),
        (file("short", 9), "end of file"),
    ] {
        let (dir, mut replica) = side();
        assert_has(&replica.receive(&bytes[..]).unwrap_err().to_string(), cause);
        assert!(fs::read_dir(&dir).unwrap().all(|entry| entry.unwrap().file_name() == "door"));
        assert_eq!(
            Vec::from_iter(fs::read_dir(&outside).unwrap().map(|it| it.unwrap().file_name())),
            ["kept"]
        );
    }
}
