use reinsman_policy::{Finding, redact_secrets};
use serde_json::json;

use crate::inspect;

/// Put together here, so that no scanner takes this file for a leak.
fn secrets() -> Vec<(&'static str, String)> {
    let filler = |length| "aB3".repeat(30)[..length].to_owned();
    let key = format!(
        "-----BEGIN RSA {0}-----\r\n{1}\r\n{1}==\r\n-----END RSA {0}-----",
        "PRIVATE KEY",
        filler(64)
    );
    vec![
        ("private key", key),
        ("AWS access key", format!("AKIA{}", "A7".repeat(8))),
        ("GitHub token", format!("ghp_{}", filler(36))),
        ("GitLab token", format!("glpat-{}", filler(20))),
        ("Anthropic key", format!("sk-ant-api03-{}", filler(80))),
        ("OpenAI key", format!("sk-proj-{}", filler(48))),
        ("Google API key", format!("AIza{}", filler(35))),
        ("Slack token", format!("xoxb-12-{}", filler(24))),
        ("Stripe key", format!("sk_live_{}", filler(24))),
        ("registry token", format!("npm_{}", filler(36))),
        ("JSON web token", format!("eyJ{0}.eyJ{0}.{0}", filler(20))),
    ]
}

#[test]
fn nothing_is_found_when_every_check_is_off() {
    assert_eq!(inspect(json!({}), "bash", json!({"command": format!("reboot '{}", secrets()[1].1)})), []);
}

#[test]
fn a_blocked_tool_is_found_by_its_whole_name() {
    let rails = json!({"blocked_tools": ["write"]});
    assert_eq!(inspect(rails.clone(), "write", json!({})), [Finding::BlockedTool("write".into())]);
    assert_eq!(inspect(rails, "todo_write", json!({})), []);
}

#[test]
fn secrets_are_found_anywhere_in_an_input_and_redacted_from_output() {
    for (kind, secret) in secrets() {
        let input = json!({"a": [{"b": format!("x={secret}")}]});
        assert_eq!(inspect(json!({"secrets": true}), "any", input), [Finding::Secret(kind)]);
        let redacted = redact_secrets(&format!("鍵{secret} and {secret}\n")).unwrap();
        assert_eq!(redacted.text, format!("鍵[redacted {kind}] and [redacted {kind}]\n"));
        assert_eq!(redacted.kinds, [kind]);
    }
}

#[test]
fn the_text_around_a_secret_is_kept() {
    let redacted = redact_secrets("postgres://app:hunter2hunter2@db/x").unwrap();
    assert_eq!(redacted.text, "postgres://app:[redacted password in a URL]@db/x");
}

#[test]
fn text_that_only_resembles_a_secret_is_left_alone() {
    let text = "task-ant-colony-optimisation-algorithm sk-learn https://u:${TOKEN}@host http://host:8080/a@b \
                if line == '-----BEGIN PRIVATE KEY-----': 3f786850e387550fdab836ed7e6dc881de23001b";
    assert_eq!(redact_secrets(text), None);
}

#[test]
fn a_finding_never_repeats_a_secret() {
    let secret = &secrets()[2].1;
    let findings = inspect(json!({"paths": ["."]}), "read", json!({"file_path": format!("/{secret}")}));
    assert_eq!(
        findings[0].to_string(),
        "The path \"/[redacted GitHub token]\" is outside the allowed directories."
    );
}

#[test]
fn file_tools_stay_within_the_allowed_paths() {
    let passes = |tool, input| inspect(json!({"paths": ["src/", "/mnt/out"]}), tool, input).is_empty();
    for path in ["src/a", "/workspace/src", "./x/../src//a", "/mnt/out/a"] {
        assert!(passes("write", json!({"file_path": path})), "{path}");
    }
    for path in ["a", "src/../a", "src2/a", "/mnt/outer", "~/src", "../../../etc/x", "/tmp/x"] {
        assert!(!passes("read", json!({"file_path": path})), "{path}");
    }
    assert!(passes("glob", json!({"pattern": "src/**/*.rs"})));
    assert!(!passes("glob", json!({"pattern": "../*", "path": "src"})));
    assert!(!passes("grep", json!({"pattern": "x"})));
}

#[test]
fn commands_write_only_within_the_allowed_paths() {
    let judge = |command| inspect(json!({"paths": ["."]}), "bash", json!({"command": command}));
    for command in [
        "cat /etc/hosts > a 2>/dev/null >&2",
        "cp /etc/hosts . && mkdir -p /tmp/x out/$name",
        "sed -i '/x/d' a; sed -i -e '/x/d' a; touch -r /etc/hosts a",
        "echo > \"$out\"; curl -o - a.test; ls | tee >(wc)",
        "cd /etc && ls",
    ] {
        assert_eq!(judge(command), [], "{command}");
    }
    for (command, path) in [
        ("echo >> /etc/x", "/etc/x"),
        ("cd .. && ls > x", "/x"),
        ("cat <<EOF > ~/.bashrc\nx\nEOF", "~/.bashrc"),
        ("sudo cp -t /opt a b", "/opt"),
        ("sh -c 'rm -r ../x'", "/x"),
        ("curl -sSo /opt/$name a.test", "/opt/…"),
        ("tar xf a.tar -C /opt", "/opt"),
    ] {
        assert_eq!(judge(command), [Finding::OutsidePaths(path.into())], "{command}");
    }
}
