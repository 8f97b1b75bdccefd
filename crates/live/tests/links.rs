//! Parting a workspace's files from their names elsewhere.

use std::{path::PathBuf, process::Command};

use reinsman_live::unshare_files;

#[test]
fn only_files_with_a_name_outside_are_copied_and_they_keep_their_mode_and_time() {
    let root = tempfile::tempdir().unwrap();
    let shell = |script: &str| {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&root).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    shell(
        "mkdir -p store project/lib; echo original > store/a; chmod 751 store/a; touch -d @1000 store/a
         cd project; ln ../store/a lib/a; ln ../store/a top; echo own > built; ln built lib/built; ln -s ../store out",
    );
    let paths = ["lib/a", "top", "built", "lib/built", "out/a", "gone"].map(PathBuf::from);
    assert!(unshare_files(&root.path().join("project"), &paths).unwrap().is_empty());
    assert_eq!(
        shell("cd project; stat -c '%h %a %Y' lib/a top; stat -c %h built"),
        "1 751 1000\n1 751 1000\n2\n"
    );
    assert_eq!(
        shell("cd project; echo patched >> lib/a; cat ../store/a lib/a; ls -A lib"),
        "original\noriginal\npatched\na\nbuilt\n"
    );
}
