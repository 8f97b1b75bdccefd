use reinsman::Config;
use serde_json::{Value, json};

fn toml(text: &str) -> Config {
    Config::from_toml(text).unwrap()
}

#[test]
fn the_published_schema_is_current() {
    let published: Value = serde_json::from_str(include_str!("../../reinsman.schema.json")).unwrap();
    assert!(published == Config::schema(), "run `reinsman schema > crates/reinsman/reinsman.schema.json`");
}

#[test]
fn the_documented_example_is_valid_and_survives_json() {
    let page = include_str!("../../../../docs/configuration.md");
    let config = toml(page.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    assert!(jsonschema::is_valid(&Config::schema(), &json!(config)));
    assert_eq!(Config::from_json(&json!(config).to_string()), Ok(config));
}

#[test]
fn an_error_names_the_key_and_the_line() {
    for (parsed, key, line) in [
        (Config::from_toml("model = 'x'\n[harness.limits]\nturnz = 3"), "turnz", "line 3"),
        (Config::from_toml("\n[harness.limits]\n\nturns = 0"), "harness.limits.turns", "line 4"),
        (Config::from_toml("\nharness.limits.turns = inf"), "finite", "line 2"),
        (Config::from_toml("env = [\n'A',\n1]"), "env[1]", "line 3"),
        (Config::from_toml("model = 'x'\nmodel = 'y'"), "duplicate", "line 2"),
        (Config::from_json("{\n\"harness\": {\n\"todos\": 1}}"), "harness.todos", "line 3"),
        (Config::from_toml("harness.guardrails = []"), "harness.guardrails", "not a list"),
    ] {
        let error = parsed.unwrap_err().to_string();
        assert!(error.contains(key) && error.contains(line), "{error}");
    }
}

#[test]
fn a_later_document_replaces_values_and_adds_to_hosts_and_rules() {
    let earlier = toml(
        "allowed_hosts = ['a']\nmcp_servers.x.command = 'x'\n[harness]\ninterventions = ['ask']\nlimits.turns = 1
        fallback_models = ['a']\nsubagents.model.fixed = 'a'",
    );
    let later = toml(
        "allowed_hosts = ['a', 'b']\nmcp_servers.x.url = 'x'\n[harness]\ninterventions = []\nlimits.cost = 2.0
        fallback_models = ['b']\nsubagents.model.choice = ['b']",
    );
    let harness = json!({
        "interventions": ["ask"],
        "limits": { "turns": 1, "cost": 2.0 },
        "fallback_models": ["b"],
        "subagents": { "model": { "choice": ["b"] } },
    });
    let expected =
        json!({ "allowed_hosts": ["a", "b"], "mcp_servers": { "x": { "url": "x" } }, "harness": harness });
    assert_eq!(json!(earlier.merge(later)), expected);
}

#[test]
fn only_what_allows_more_needs_consent() {
    let user = toml(
        "model = 'ollama/a'\nallowed_hosts = ['a']\n[harness]\ninterventions = ['smart']\nlimits.turns = 9\npreset = 'planner'
        guardrails = { secrets = true, paths = ['.'] }\nsubagents.depth = 1",
    );
    let grants = |project| user.clone().merge(toml(project)).grants_beyond(&user).unwrap();
    for harmless in [
        "model = 'ollama/x'\nsystem = 'Be terse.'\nallowed_hosts = ['a']",
        "[harness]\nlimits.turns = 3\ninterventions = ['ask']\nguardrails.dangerous_bash = true\ntodos = false",
    ] {
        assert_eq!(grants(harmless), [""; 0]);
    }
    for (project, named) in [
        ("allowed_hosts = ['b']", "reach b"),
        ("allow_registries = true", "registries"),
        ("publish = [3000]", "port 3000"),
        ("env = ['KEY']", "your variable KEY"),
        ("add_dirs = ['../a:rw']", "change the directory ../a"),
        ("model = 'claude-x'", "another provider"),
        ("harness.fallback_models = ['gemini/x']", "another provider"),
        ("secrets = ['KEY@a']", "KEY@a"),
        ("mcp_servers.x.command = 'sh'", "\"sh\""),
        ("machine.sandbox = 'none'", "machine.sandbox"),
        ("model = 'local/x.gguf'", "local/x.gguf"),
        ("harness.fallback_models = ['local/x.gguf']", "local/x.gguf"),
        ("harness.limits.turns = 10", "limits"),
        ("harness.snapshots = false", "snapshots"),
        ("harness.preset = 'generator'", "preset"),
        ("harness.guardrails.action = 'warn'", "guardrails"),
        ("harness.guardrails.secrets = false", "guardrails"),
        ("harness.guardrails.paths = ['/']", "guardrails"),
        ("harness.companion_model = 'ollama/x'", "companion_model"),
        ("harness.subagents.depth = 2", "subagents"),
    ] {
        assert!(matches!(&grants(project)[..], [grant] if grant.contains(named)), "{project}");
    }
}

#[test]
fn a_later_document_replaces_the_axis_for_a_subagents_mcp_servers() {
    let later = toml("harness.subagents.mcp_servers.choice = ['b']");
    assert_eq!(toml("harness.subagents.mcp_servers.fixed = ['a']").merge(later.clone()), later);
}
