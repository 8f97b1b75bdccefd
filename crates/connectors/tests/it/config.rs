use std::{path::Path, time::Duration};

use reinsman_connectors::{McpCommand, McpEntry, McpLaunch, Variables, parse_env_file, read_mcp_servers};
use serde_json::{Value, json};

fn entries(text: &str) -> Vec<Result<Option<McpEntry>, String>> {
    let env = |name: &str| match name {
        "TOKEN" | "API_KEY" => Some("s3cret${X}".into()),
        "HOME" => Some("/home/u".into()),
        _ => None,
    };
    let variables = Variables { project: Path::new("/src/app"), env: &env };
    read_mcp_servers(text).unwrap().iter().map(|(_, entry)| McpEntry::parse(entry, &variables)).collect()
}

#[track_caller]
fn only(file: &Value) -> Result<Option<McpEntry>, String> {
    let [entry] = entries(&file.to_string()).try_into().unwrap();
    entry
}

#[track_caller]
fn command(entry: Value) -> McpCommand {
    match only(&json!({"mcpServers": {"kb": entry}})).unwrap().unwrap().launch {
        McpLaunch::Stdio(command) => command,
        remote => panic!("{remote:?}"),
    }
}

#[test]
fn each_client_s_way_to_name_a_command_is_read() {
    let usual = r#"{"command": "npx", "args": ["-y", "kb"], "env": {"KEY": "${TOKEN}", "N": "1"}}"#;
    let expected = entries(&format!(r#"{{"mcpServers": {{"kb": {usual}}}}}"#));
    for text in [
        format!(r#"{{"kb": {usual}}}"#),
        format!("\u{FEFF}// a note\r\n{{\"theme\": \"a//b\", /* more */ \"mcp\": {{\"servers\": {{\"kb\": {usual},}},}},}}"),
        r#"{"servers": {"kb": {"type": "stdio", "command": "npx", "args": ["-y", "kb"], "dev": {"watch": "*"},
            "env": {"KEY": "${input:api-key}", "N": "${input:n}"}}}, "inputs": [{"id": "n", "default": "1"}]}"#
            .into(),
        r#"{"mcpServers": {"kb": {"command": "npx -y kb", "env": {"KEY": "${env:TOKEN}", "N": 1, "M": null}}}}"#.into(),
        r#"{"mcpServers": {"kb": {"command": "cmd", "args": ["/c", "npx", "-y", "kb"], "disabled": false,
            "autoApprove": ["a"], "transportType": "stdio", "env": {"KEY": "$TOKEN", "N": "${UNSET:-${NO:-1}}"}}}}"#
            .into(),
        r#"{"context_servers": {"kb": {"source": "custom", "settings": {},
            "command": {"path": "npx", "args": ["-y", "kb"], "env": {"KEY": "${TOKEN}", "N": "1"}}}}}"#
            .into(),
        r#"{"mcp": {"kb": {"type": "local", "command": ["npx", "-y", "kb"], "enabled": true,
            "environment": {"KEY": "{env:TOKEN}", "N": "1"}}}}"#
            .into(),
    ] {
        let [mut entry] = entries(&text).try_into().unwrap();
        if let Ok(Some(McpEntry { launch: McpLaunch::Stdio(command), .. })) = &mut entry {
            assert_eq!(command.env["KEY"], "s3cret${X}");
        }
        assert_eq!([entry], *expected, "{text}");
    }
}

#[test]
fn each_client_s_way_to_name_a_url_is_read() {
    let url = "https://a.test/mcp";
    let headers = [("Authorization".into(), "Bearer s3cret${X}".into())].into();
    let expected = McpLaunch::Remote { url: url.into(), headers };
    for (key, kind) in [("url", "streamableHttp"), ("url", "remote"), ("serverUrl", ""), ("httpUrl", "")] {
        let entry = json!({key: url, "type": kind, "headers": {"Authorization": "Bearer $TOKEN"}});
        assert_eq!(only(&json!({"mcpServers": {"文件": entry}})).unwrap().unwrap().launch, expected);
    }
}

#[test]
fn places_are_filled_in_and_a_shell_s_variables_are_left() {
    let args =
        ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}", "~/b", "echo $TOKEN $5"];
    let read = command(json!({"command": "/opt/my tools/kb", "args": args, "env": {"P": "pa$TOKEN"}}));
    assert_eq!(
        read.words,
        ["/opt/my tools/kb", "/src/app/a", "app", "/home/u", "/home/u/b", "echo $TOKEN $5"]
    );
    assert_eq!(read.env["P"], "pa$TOKEN");
}

#[test]
fn a_server_that_is_switched_off_is_left_out_whatever_else_it_holds() {
    let broken = json!({"type": "sse", "url": "${UNSET}"});
    for file in [
        json!({"mcpServers": {"kb": {"disabled": true, "url": "${UNSET}"}}}),
        json!({"mcp": {"kb": {"enabled": false, "url": "${UNSET}"}}}),
        json!({"mcpServers": {"kb": broken}, "mcp": {"excluded": ["kb"]}}),
        json!({"mcpServers": {"kb": broken}, "mcp": {"allowed": ["other"]}}),
    ] {
        assert_eq!(only(&file), Ok(None));
    }
}

#[test]
fn a_rule_about_tools_is_obeyed_wherever_it_stands() {
    let kb = json!({"kb": {"command": "kb"}});
    for file in [
        json!({"kb": {"command": "kb", "includeTools": ["read", "drop_all"], "excludeTools": ["drop_all"]}}),
        json!({"kb": {"command": "kb", "disabledTools": ["drop_all"]}}),
        json!({"kb": {"command": "kb", "tools": ["re*"]}}),
        json!({"mcp": kb, "tools": {"kb_drop*": false, "other_*": false, "read": false}}),
        json!({"mcp": kb, "permission": {"kb_drop_all": "deny", "bash": "ask"}}),
        json!({"mcpServers": kb, "permissions": {"deny": ["mcp__kb__drop_all", "Bash(rm *)"]}}),
        json!({"mcpServers": kb, "tools": {"exclude": ["drop_all"]}}),
    ] {
        let tools = only(&file).unwrap().unwrap().tools;
        assert!(tools.allows("read") && !tools.allows("drop_all"), "{file}");
    }
    for file in [
        json!({"mcp": kb, "tools": {"kb*": false}}),
        json!({"mcpServers": kb, "permissions": {"deny": ["mcp__kb"]}}),
    ] {
        assert!(!only(&file).unwrap().unwrap().tools.allows("read"), "{file}");
    }
    assert!(only(&json!({"mcp": kb, "permission": {"kb_*": "ask"}})).unwrap_err().contains("\"permission\""));
}

#[test]
fn a_timeout_is_in_seconds_or_milliseconds_by_its_size() {
    for count in [json!(60), json!(60.0), json!("60000")] {
        let entry =
            only(&json!({"kb": {"command": "kb", "timeout": count, "colour": "red"}})).unwrap().unwrap();
        assert_eq!(
            (entry.timeout, entry.unknown_keys),
            (Some(Duration::from_mins(1)), vec!["colour".into()])
        );
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_no_value_is_repeated() {
    for (server, named) in [
        (json!({"type": "sse", "url": "https://a.test"}), "\"sse\""),
        (json!({"command": "x", "sandboxEnabled": true}), "\"sandboxEnabled\""),
        (json!({"command": "x", "allowWrites": false}), "\"allowWrites\""),
        (json!({"command": "x", "url": "https://a.test"}), "\"command\""),
        (json!({"command": "${env:UNSET}"}), "\"UNSET\""),
        (json!({"command": "${input:my-id}"}), "\"MY_ID\""),
        (json!({"command": "x", "args": "s3cret"}), "\"args\""),
        (json!({"url": "${TOKEN}"}), "\"url\""),
        (json!({"url": "https://a.test", "headers": {"A": "${TOKEN}\r\nB: 1"}}), "\"A\""),
        (json!(7), "\"command\""),
    ] {
        let error = only(&json!({"mcpServers": {"kb": server}})).unwrap_err();
        assert!(error.contains(named) && !error.contains("s3cret"), "{error}");
    }
    assert!(read_mcp_servers("{\n,").unwrap_err().to_string().contains("line 2"));
    assert!(read_mcp_servers("[]").unwrap_err().to_string().contains("mcpServers"));
}

#[test]
fn a_server_has_secrets_unless_its_values_are_plainly_none() {
    let has_secrets = |args: Value, env: Value| {
        !command(json!({"command": "kb", "args": args, "env": env})).secrets.is_empty()
    };
    let plain = json!({"LOG": "debug", "PORT": 80, "DATA": "./data", "BASE": "https://a.test/v1"});
    assert!(!has_secrets(
        json!(["-y", "@modelcontextprotocol/server-filesystem@2025.8.21", "${HOME}/a"]),
        plain
    ));
    for env in
        [json!({"PGPASSWORD": "a"}), json!({"X": "more than a word"}), json!({"DB": "postgres://a:b@c/d"})]
    {
        assert!(has_secrets(json!([]), env.clone()), "{env}");
    }
    for args in [
        json!(["--api-key", "a"]),
        json!(["--token=a"]),
        json!(["${TOKEN}"]),
        json!(["postgres://a:b@c/d"]),
        json!(["sk-4be07c19d2aa61f3"]),
    ] {
        assert!(has_secrets(args.clone(), json!({})), "{args}");
    }
}

#[test]
fn a_file_of_variables_is_read_as_people_write_it() {
    let text = "\u{FEFF}# note\r\n\r\nexport A=1 # one\r\nB = \"x\\n\\\"y\\\"\" \r\nC='two\r\n$lines'\r\nD=\r\nE=a=b#c";
    let expected = [("A", "1"), ("B", "x\n\"y\""), ("C", "two\n$lines"), ("D", ""), ("E", "a=b#c")];
    assert_eq!(
        parse_env_file(text).unwrap(),
        expected.map(|(name, value)| (name.to_owned(), value.to_owned()))
    );
    assert_eq!(parse_env_file("A=1\ns3cret\n").unwrap_err(), "line 2 is not NAME=VALUE");
}
