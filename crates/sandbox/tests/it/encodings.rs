//! Files that are not UTF-8 with LF line ends.

use reinsman_protocol::Builtin;
use serde_json::json;

use crate::{Rig, assert_has};

/// Saves text as an editor with those settings would.
async fn save(rig: &Rig, name: &str, text: &str, encoding: &str, end: &str) -> Vec<u8> {
    rig.put("source", text.replace('\n', end).as_bytes()).await;
    rig.bash(&format!("iconv -f UTF-8 -t {encoding} source >{name}; rm source")).await.unwrap();
    rig.bytes(name)
}

#[tokio::test]
async fn every_tool_works_in_a_file_s_own_encoding_and_line_ends() {
    let rig = Rig::new();
    rig.hand().await;
    for (encoding, mark, old, new) in [
        ("UTF-8", "\u{feff}", "größer", "請求書"),
        ("UTF-16LE", "\u{feff}", "größer", "請求書🙂"),
        ("UTF-16BE", "\u{feff}", "größer", "請求書"),
        ("ISO-8859-1", "", "Die Größe der Tür", "déjà"),
        ("CP1251", "", "Настройки экрана", "счёт"),
        ("SHIFT_JIS", "", "画面の設定を表示する", "請求書"),
        ("GBK", "", "读取用户的配置文件", "发票"),
        ("EUC-KR", "", "사용자 설정을 읽습니다", "청구서"),
    ] {
        for end in ["\n", "\r\n"] {
            let edited = format!("; {old}\nmode=2\ntitle={new}\n");
            let wanted = save(&rig, "wanted", &format!("{mark}{edited}"), encoding, end).await;
            let before = save(&rig, "f", &format!("{mark}; {old}\nmode=1\n"), encoding, end).await;
            let shown = rig.read("f").await.unwrap();
            assert!(shown.starts_with(&format!("; {old}{end}")), "{encoding}: {shown}");
            assert_eq!(shown.contains("not UTF-8"), mark.is_empty());
            let found =
                rig.tool(Builtin::Grep, json!({ "pattern": format!("^; {old}$"), "path": "f" })).await;
            assert_has(&found.unwrap(), &format!("f:1:; {old}"));
            rig.write("f", &edited).await.unwrap();
            assert_eq!(rig.bytes("f"), wanted, "{encoding} written");
            rig.put("f", &before).await;
            rig.edit("f", &format!("{old}\nmode=1"), &format!("{old}\nmode=2\ntitle={new}")).await.unwrap();
            assert_eq!(rig.bytes("f"), wanted, "{encoding} edited");
        }
    }
    rig.end().await;
}

#[tokio::test]
async fn what_a_file_cannot_hold_is_refused_with_the_cause() {
    let rig = Rig::new();
    rig.hand().await;
    let latin = save(&rig, "latin", "Die Größe\n", "ISO-8859-1", "\n").await;
    assert_has(&rig.edit("latin", "Die", "→").await.unwrap_err(), "has no `→`");
    assert_has(&rig.write("latin", "é語").await.unwrap_err(), "has no `語`");
    assert_eq!(rig.bytes("latin"), latin);
    for encoding in ["UTF-16LE", "UTF-32"] {
        save(&rig, encoding, "one\n", encoding, "\n").await;
        assert_has(&rig.read(encoding).await.unwrap_err(), "UTF-16 with no byte order mark, or UTF-32");
        assert_has(&rig.write(encoding, "two\n").await.unwrap_err(), "remove it first");
    }
    rig.end().await;
}

#[tokio::test]
async fn damage_is_named_and_kept() {
    let rig = Rig::new();
    rig.hand().await;
    let file = |last: &str| ["größer ".as_bytes(), b"\xff\n", last.as_bytes()].concat();
    rig.put("f", &file("one")).await;
    let named = "not valid in it are shown as \u{fffd}";
    assert_has(&rig.read("f").await.unwrap(), named);
    assert_has(&rig.tool(Builtin::Grep, json!({ "pattern": "größer" })).await.unwrap(), named);
    assert_eq!(rig.tool(Builtin::Grep, json!({ "pattern": "one" })).await.unwrap(), "/workspace/f:2:one");
    assert_has(&rig.write("f", "größer \u{fffd}\ntwo").await.unwrap_err(), "would erase");
    rig.edit("f", "one", "twö").await.unwrap();
    assert_eq!(rig.bytes("f"), file("twö"));
    rig.end().await;
}

#[tokio::test]
async fn a_write_keeps_mixed_and_old_line_ends() {
    let rig = Rig::new();
    rig.hand().await;
    for (name, before, content, after) in [
        ("mixed", "a\r\nb\nc\r\n", "a\nb\nnew\nc\n", "a\r\nb\nnew\r\nc\r\n"),
        ("mac", "a\rb\r", "a\nc\n", "a\rc\r"),
        ("copied", "a\r\nb\r\n", "a\r\nc\n", "a\r\nc\r\n"),
    ] {
        rig.put(name, before.as_bytes()).await;
        rig.write(name, content).await.unwrap();
        assert_eq!(rig.bytes(name), after.as_bytes(), "{name}");
    }
    rig.edit("mac", "a\nc", "a\nb\nc").await.unwrap();
    assert_eq!(rig.bytes("mac"), b"a\rb\rc\r");
    rig.end().await;
}
