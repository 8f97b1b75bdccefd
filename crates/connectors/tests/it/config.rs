use reinsman_connectors::{McpLaunch, parse_mcp_servers};
use serde_json::json;

fn env(name: &str) -> Option<String> {
    (name == "TOKEN").then(|| "s3cret${X}".into())
}

#[test]
fn the_usual_file_is_read_with_its_variables() {
    let file = json!({"theme": "dark", "mcpServers": {
        "文件": {"command": "npx", "args": ["${DIR:-/srv}", "$5"], "env": {"KEY": "${TOKEN}"}, "cwd": "x"},
        "off": {"disabled": true, "type": "sse", "url": "${UNSET}"},
        "api": {"type": "http", "url": "https://a.test/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
    }});
    let text = format!("\u{FEFF}{file:#}").replace('\n', "\r\n");
    let stdio = McpLaunch::Stdio {
        command: "npx".into(),
        args: vec!["/srv".into(), "$5".into()],
        env: [("KEY".into(), "s3cret${X}".into())].into(),
        cwd: Some("x".into()),
    };
    let headers = [("Authorization".into(), "Bearer s3cret${X}".into())].into();
    let remote = McpLaunch::Remote { url: "https://a.test/mcp".into(), headers };
    assert_eq!(parse_mcp_servers(&text, env).unwrap(), [("文件".into(), stdio), ("api".into(), remote)]);
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_no_value_is_repeated() {
    for (server, named) in [
        (json!({"type": "sse", "url": "https://a.test"}), "\"sse\""),
        (json!({"command": "x", "autoApprove": []}), "\"autoApprove\""),
        (json!({"command": "x", "url": "https://a.test"}), "\"command\""),
        (json!({"command": "${UNSET}"}), "\"UNSET\""),
        (json!({"command": "x", "args": "s3cret"}), "\"args\""),
        (json!({"url": "${TOKEN}"}), "\"url\""),
        (json!({"url": "https://a.test", "headers": {"A": "${TOKEN}\r\nB: 1"}}), "\"A\""),
        (json!({}), "\"command\""),
    ] {
        let error = parse_mcp_servers(&json!({"mcpServers": {"kb": server}}).to_string(), env)
            .unwrap_err()
            .to_string();
        assert!(error.contains("\"kb\"") && error.contains(named) && !error.contains("s3cret"), "{error}");
    }
    assert!(parse_mcp_servers("{\n,", env).unwrap_err().to_string().contains("line 2"));
    assert!(parse_mcp_servers("[]", env).unwrap_err().to_string().contains("mcpServers"));
}
