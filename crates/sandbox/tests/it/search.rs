//! `glob` and `grep`.

use std::collections::BTreeSet;

use reinsman_protocol::Builtin;
use serde_json::{Value, json};

use crate::{Rig, assert_has};

async fn search(rig: &Rig, tool: Builtin, input: Value) -> String {
    rig.tool(tool, input).await.unwrap().replace("/workspace/", "")
}

#[tokio::test]
async fn both_see_the_files_that_git_sees_from_any_directory() {
    let rig = Rig::new();
    rig.bash(
        r"git init -q; mkdir -p src/lib src/out .github node_modules/m
          for dir in . src src/lib src/out .github node_modules/m; do for name in a.x log.x .b.x mine.x; do
            echo hit >$dir/$name; done; done
          printf 'lib/\nnode_modules\nlog.x\n' >.gitignore; echo /out >src/.gitignore; echo a.x >.ignore
          echo mine.x >>.git/info/exclude; git add -f src/lib/a.x src/log.x .github/log.x; rm .github/log.x",
    )
    .await
    .unwrap();
    for dir in [".", "src", ".github"] {
        let listed = format!("git ls-files -co --exclude-standard {dir} | grep 'x$' | grep -v github/log");
        let listed = rig.bash(&listed).await.unwrap();
        let globbed = search(&rig, Builtin::Glob, json!({ "pattern": "**/*.x", "path": dir })).await;
        let grepped = search(&rig, Builtin::Grep, json!({ "pattern": "hit", "path": dir })).await;
        for found in [globbed, grepped.replace(":1:hit", "")] {
            assert_eq!(BTreeSet::from_iter(found.lines()), BTreeSet::from_iter(listed.lines()), "in {dir}");
        }
    }
    rig.end().await;
}

#[tokio::test]
async fn a_search_that_finds_nothing_says_what_it_skipped() {
    let rig = Rig::new();
    rig.bash("git init -q; mkdir dist; echo hit >dist/a.js; echo dist >.gitignore").await.unwrap();
    for (tool, pattern) in [(Builtin::Glob, "**/*.js"), (Builtin::Grep, "hit")] {
        assert_has(&search(&rig, tool, json!({ "pattern": pattern })).await, "skipped, such as dist/;");
        assert_has(&search(&rig, tool, json!({ "pattern": pattern, "ignored": true })).await, "dist/a.js");
        assert_has(&search(&rig, tool, json!({ "pattern": pattern, "path": "dist" })).await, "dist/a.js");
    }
    assert_eq!(search(&rig, Builtin::Glob, json!({ "pattern": "*.js" })).await, "no matches");
    rig.end().await;
}

#[tokio::test]
async fn repositories_in_a_plain_directory_each_have_their_own_rules() {
    let rig = Rig::new();
    let make = "git init -q one; cd one; echo '*.x' >.gitignore; touch a.x b.x ../c.x; git add -f a.x";
    rig.bash(&format!("{make}; touch -d 2001-01-01 a.x")).await.unwrap();
    assert_eq!(search(&rig, Builtin::Glob, json!({ "pattern": "**/*.x" })).await, "c.x\none/a.x");
    rig.end().await;
}

#[tokio::test]
async fn brackets_are_literal_where_a_name_has_them() {
    let rig = Rig::new();
    for path in ["app/[id]/page.tsx", "app/i/page.tsx", "app/[[...slug]]/page.jsx"] {
        rig.write(path, "hit").await.unwrap();
    }
    for (pattern, found) in [
        ("app/[id]/*.tsx", "app/[id]/page.tsx"),
        ("**/[id]/page.[jt]sx", "app/[id]/page.tsx"),
        (r"app/\[id\]/*", "app/[id]/page.tsx"),
        ("app/[[...slug]]/*", "app/[[...slug]]/page.jsx"),
        ("app/[a-z]/*", "app/i/page.tsx"),
    ] {
        assert_eq!(search(&rig, Builtin::Glob, json!({ "pattern": pattern })).await, found);
        let grepped = search(&rig, Builtin::Grep, json!({ "pattern": "hit", "glob": pattern })).await;
        assert_eq!(grepped, format!("{found}:1:hit"));
    }
    rig.end().await;
}

#[tokio::test]
async fn grep_says_when_it_leaves_text_out() {
    let rig = Rig::new();
    let files =
        r"echo hit >a; printf '\0hit' >binary; (echo hit; head -c 33M /dev/zero | tr '\0' x; echo hit) >long";
    rig.bash(files).await.unwrap();
    let found = search(&rig, Builtin::Grep, json!({ "pattern": "hit" })).await;
    assert_has(&found, "a:1:hit\nlong:1:hit\n[files left out in whole or in part: 1. The first is long: ");
    rig.end().await;
}

#[tokio::test]
async fn grep_shows_context_and_filters_files() {
    let rig = Rig::new();
    rig.bash("mkdir src; seq 9 >src/a.py; echo 2 >b.rs").await.unwrap();
    let grep = |input| search(&rig, Builtin::Grep, input);
    assert_eq!(
        grep(json!({ "pattern": "2|9", "context": 1 })).await,
        "b.rs:1:2\n--\nsrc/a.py-1-1\nsrc/a.py:2:2\nsrc/a.py-3-3\n--\nsrc/a.py-8-8\nsrc/a.py:9:9"
    );
    for glob in ["*.py", "src/**", "*.{py,js}", "!*.rs", "./src/*.py"] {
        assert_eq!(grep(json!({ "pattern": "2", "glob": glob })).await, "src/a.py:2:2", "{glob}");
    }
    rig.end().await;
}
