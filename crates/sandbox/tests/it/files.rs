use std::fs;

use reinsman_protocol::{Block, Builtin};
use serde_json::json;

use crate::{Rig, assert_has};

async fn edit(rig: &Rig, before: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    rig.put("f", before).await;
    rig.tool(Builtin::Edit, json!({ "file_path": "f", "old_string": old, "new_string": new })).await?;
    Ok(fs::read(rig.path("f")).unwrap())
}

#[tokio::test]
async fn the_file_tools_share_the_workspace() {
    let rig = Rig::new();
    let written =
        rig.tool(Builtin::Write, json!({ "file_path": "src/a.py", "content": "one\r\ntwo\r\nthree" })).await;
    assert_eq!(written.unwrap(), "wrote 15 bytes to src/a.py");
    let read =
        |range| rig.tool(Builtin::Read, json!({ "file_path": "/workspace/src/a.py", "view_range": range }));
    assert_eq!(read([2, 2]).await.unwrap(), "two\r\n");
    assert_eq!(read([2, -1]).await.unwrap(), "two\r\nthree");
    assert_has(&read([4, 5]).await.unwrap_err(), "past the end");
    rig.bash("touch -d 2001-01-01 old.py").await.unwrap();
    let glob = |pattern| rig.tool(Builtin::Glob, json!({ "pattern": pattern }));
    assert_eq!(glob("**/*.py").await.unwrap(), "/workspace/src/a.py\n/workspace/old.py");
    assert_eq!(glob("*.py").await.unwrap(), "/workspace/old.py");
    assert_eq!(glob("/workspace/src/*").await.unwrap(), "/workspace/src/a.py");
    assert_eq!(glob("none/*").await.unwrap(), "no matches");
    assert_eq!(
        rig.tool(Builtin::Grep, json!({ "pattern": "^t.o$" })).await.unwrap(),
        "/workspace/src/a.py:2:two"
    );
    rig.end().await;
}

#[tokio::test]
async fn an_edit_leaves_every_other_byte_alone() {
    let rig = Rig::new();
    rig.hand().await;
    let cases: [(&[u8], &str, &str, &[u8]); 6] = [
        (b"one\r\ntwo\r\nend", "one\ntwo", "uno\ndos", b"uno\r\ndos\r\nend"),
        (b"a\r\nend", "end", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nb\nC\nd", b"a\nb\r\nC\nd\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfcaf\xe9 x\0", "x", "y", b"\xef\xbb\xbfcaf\xe9 y\0"),
        (b"\xff\xfea\0b\0", "b", "c", b"\xff\xfea\0c\0"),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(edit(&rig, before, old, new).await.unwrap(), after);
    }
    assert_has(&edit(&rig, b"x x", "x", "y").await.unwrap_err(), "2 times");
    assert_has(&edit(&rig, b"x", "z", "y").await.unwrap_err(), "not found");
    rig.bash("echo x x >f; chmod 751 f; ln -s f soft").await.unwrap();
    let input = json!({ "file_path": "soft", "old_string": "x", "new_string": "y", "replace_all": true });
    assert_has(&rig.tool(Builtin::Edit, input).await.unwrap(), "edited soft (2 replacement(s))");
    assert_eq!(rig.bash("stat -c %a f; readlink soft; cat f").await.unwrap(), "751\nf\ny y\n");
    rig.end().await;
}

#[tokio::test]
async fn nothing_is_written_through_a_hard_link() {
    let rig = Rig::new();
    rig.bash("echo original >stored; chmod 751 stored; ln stored edited; ln stored written").await.unwrap();
    rig.edit("edited", "original", "one").await.unwrap();
    rig.write("written", "two\n").await.unwrap();
    assert_eq!(rig.bash("cat stored edited written").await.unwrap(), "original\none\ntwo\n");
    assert_eq!(rig.bash("stat -c '%a %h' $(ls -A)").await.unwrap(), "751 1\n".repeat(3));
    rig.end().await;
}

#[tokio::test]
async fn an_edit_of_a_crlf_file_is_the_same_edit_as_of_its_lf_twin() {
    let rig = Rig::new();
    rig.hand().await;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..if rig.config.backend.is_local() { 300 } else { 30 } {
        let mut text =
            || (0..random.usize(..6)).map(|_| ['a', 'é', '\n'][random.usize(..3)]).collect::<String>();
        let (head, old, new, tail) = (text(), format!("{}#{}", text(), text()), text(), text());
        let file = |middle: &str| format!("\n{head}{middle}{tail}").replace('\n', "\r\n").into_bytes();
        assert_eq!(edit(&rig, &file(&old), &old, &new).await.unwrap(), file(&new), "{old:?} to {new:?}");
    }
    rig.end().await;
}

#[tokio::test]
async fn a_file_is_read_by_its_content_and_not_its_name() {
    let rig = Rig::new();
    let png =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    rig.bash(&format!(
        r"echo {png} | base64 -d >image.txt; head -c 40 image.txt >cut.png; echo GIF89a is a format >text.png
          printf '\xff\xfeh\0i\0' >wide; printf 'caf\xe9' >latin; mkfifo pipe; seq 100000 >long; cp /bin/true program"
    ))
    .await
    .unwrap();
    let image = rig.call(Builtin::Read, json!({ "file_path": "image.txt" })).await;
    assert!(matches!(image.content[..], [Block::Image { .. }]));
    let read = |path| rig.tool(Builtin::Read, json!({ "file_path": path }));
    assert_eq!(read("text.png").await.unwrap(), "GIF89a is a format\n");
    assert_eq!(read("wide").await.unwrap(), "hi");
    assert_has(&read("latin").await.unwrap(), "café\n[not UTF-8");
    assert_has(
        &read("long").await.unwrap(),
        "20184\n\n[truncated at 110000 bytes: use `view_range` to go on from line 20185]",
    );
    for (path, cause) in
        [("cut.png", "damaged"), ("program", "binary"), ("pipe", "regular"), (".", "directory")]
    {
        assert_has(&read(path).await.unwrap_err(), cause);
    }
    assert_eq!(rig.tool(Builtin::Grep, json!({ "pattern": "^hi" })).await.unwrap(), "/workspace/wide:1:hi");
    assert_has(&rig.tool(Builtin::Grep, json!({ "pattern": "1" })).await.unwrap(), "[truncated at 100 KiB");
    rig.end().await;
}

#[tokio::test]
async fn the_file_tools_reach_what_commands_can_but_not_the_hand() {
    let rig = Rig::new();
    assert_has(&rig.read("/etc/passwd").await.unwrap(), "/bin/bash");
    assert_has(&rig.read("/proc/meminfo").await.unwrap(), "MemTotal");
    rig.write("/dev/shm/note", "kept").await.unwrap();
    assert_eq!(rig.bash("cat /dev/shm/note; ln -s /proc/1/task/1/environ link").await.unwrap(), "kept");
    for path in ["/proc/self/mem", "/proc/self/environ", "/proc/thread-self/maps", "link"] {
        assert!(rig.read(path).await.is_err() && rig.write(path, "x").await.is_err(), "{path}");
    }
    rig.write("/mnt/session/outputs/report.md", "quince").await.unwrap();
    let found = rig.tool(Builtin::Glob, json!({ "pattern": "/*/*/*/report.md" })).await;
    assert_eq!(found.unwrap(), "/mnt/session/outputs/report.md");
    let found = rig.tool(Builtin::Grep, json!({ "pattern": "quince", "path": "/mnt" })).await;
    assert_eq!(found.unwrap(), "/mnt/session/outputs/report.md:1:quince");
    rig.end().await;
}

#[tokio::test]
async fn without_isolation_the_file_tools_stay_inside_the_workspace() {
    let rig = Rig::with(|config| config.backend = reinsman_sandbox::Backend::None);
    rig.bash("ln -s ../secret out; echo >../secret; ln -s ../new dangling").await.unwrap();
    for path in
        [&*rig.path("../secret").to_string_lossy(), "../secret", "out", "dangling", "none/../../secret"]
    {
        for tool in [Builtin::Read, Builtin::Write, Builtin::Grep] {
            let input = json!({ "file_path": path, "content": "", "pattern": "", "path": path });
            assert_has(&rig.tool(tool, input).await.unwrap_err(), "outside the workspace");
        }
    }
    rig.end().await;
}

#[tokio::test]
async fn a_failed_edit_shows_the_nearest_text_or_the_line_of_each_match() {
    let rig = Rig::new();
    let code = "import os\n\ndef total(items):\n\treturn sum(items)\n\ndef mean(items):\n\treturn total(items) / len(items)\n";
    rig.write("a.py", code).await.unwrap();
    let fail = async |old| rig.edit("a.py", old, "x").await.unwrap_err();
    let spaced = fail("def total(items):\n    return sum(items)").await;
    assert!(
        spaced.ends_with("line 3 and differs only in white space:\ndef total(items):\n\treturn sum(items)")
    );
    let misspelt = fail("return total(item) / length(items)").await;
    assert!(misspelt.ends_with("\n\treturn total(items) / len(items)"), "{misspelt}");
    assert_has(&fail("class Zebra").await, "Nothing in the file");
    assert_has(&fail("return").await, "2 times, at lines 4, 7;");
    rig.end().await;
}

#[tokio::test]
async fn a_tilde_is_the_home_of_commands() {
    let rig = Rig::new();
    rig.write("~/notes/a.txt", "kept").await.unwrap();
    rig.write("~$lock", "").await.unwrap();
    assert_eq!(rig.bash("cat ~/notes/a.txt; ls").await.unwrap(), "kept~$lock\n");
    assert_has(&rig.tool(Builtin::Glob, json!({ "pattern": "~/notes/*" })).await.unwrap(), "/notes/a.txt");
    rig.end().await;
}

#[tokio::test]
async fn a_minified_line_is_searched_and_read_in_pieces() {
    let rig = Rig::new();
    let line = format!("{}needle(1){}", "é語;".repeat(15_000), "語é;".repeat(10_000));
    rig.write("min.js", &format!("{line}\n")).await.unwrap();
    let found = rig.tool(Builtin::Grep, json!({ "pattern": "needle" })).await.unwrap();
    assert!(found.len() < 400 && found.contains("needle(1)"), "{found}");
    let from = async |column: &str| {
        let input = json!({ "file_path": "min.js", "column": column.parse::<u64>().unwrap() });
        rig.tool(Builtin::Read, input).await
    };
    let (column, piece) = found.split_once("[column ").unwrap().1.split_once("] ").unwrap();
    assert!(from(column).await.unwrap().starts_with(piece.trim_end_matches('…')));
    let (mut whole, mut column) = (String::new(), "1".to_owned());
    loop {
        let text = from(&column).await.unwrap();
        let Some((piece, note)) = text.split_once("\n[truncated, since line 1 is longer") else {
            break whole += &text;
        };
        whole += piece;
        column = note.rsplit(' ').next().unwrap().trim_end_matches(']').to_owned();
    }
    assert_eq!(whole.trim_end(), line);
    assert_has(&from("999999").await.unwrap_err(), "past the end");
    rig.end().await;
}
