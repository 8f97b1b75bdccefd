use reinsman_policy::{Cedar, Denial, Error};
use serde_json::{Value, json};

use crate::object;

fn when(condition: &str) -> String {
    format!("permit (principal, action, resource) when {{ {condition} }};")
}

fn judge(policies: &str, tool: &str, input: Value) -> Result<(), Denial> {
    Cedar::parse(policies).unwrap().judge(tool, &object(input), 3, 14)
}

const RULES: &str = "\u{FEFF}permit (principal, action, resource);\r\n// Not here (\r\n@id(\"no-production\")\r\n\
    forbid (principal, action == Action::\"bash\", resource) when { context.input.command like \"*production*\" };\r\n";

#[test]
fn a_call_runs_only_if_permitted_and_not_forbidden() {
    assert_eq!(judge(RULES, "bash", json!({"command": "touch staging"})), Ok(()));
    assert_eq!(judge(RULES, "a \"tool\"", json!({})), Ok(()));
    let forbidden = Denial::Forbidden { policy: "no-production".into() };
    assert_eq!(judge(RULES, "bash", json!({"command": "touch production"})), Err(forbidden));
    assert_eq!(judge("", "bash", json!({})), Err(Denial::NotPermitted));
}

#[test]
fn a_policy_that_fails_to_evaluate_denies() {
    let denial = judge(RULES, "bash", json!({"restart": true})).unwrap_err();
    assert!(matches!(&denial, Denial::Failed { reason, .. } if reason.contains("command")), "{denial}");
}

#[test]
fn the_request_names_its_principal_resource_and_session() {
    let policy = when(
        r#"principal == User::"anonymous" && resource == Resource::"agent"
           && context.session == { call_count: 3, hour_utc: 14 }"#,
    );
    assert_eq!(judge(&policy, "read", json!({})), Ok(()));
}

#[test]
fn any_json_is_data() {
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    let input = json!({
        "null": null, "half": -0.5, "whole": 2.0, "big": u64::MAX, "huge": 1e300, "mixed": [1, null, "a"],
        "who": {"__entity": {"type": "User", "id": "anonymous"}}, "": {"__extn": 1}, "deep": deep,
    });
    let policy = when(
        r#"!(context.input has "null") && context.input.half == decimal("-0.5") && context.input.whole == 2
           && context.input.big == "18446744073709551615" && context.input.mixed == [1, "a"]
           && context.input.who != principal && context.input.who["__entity"].id == "anonymous""#,
    );
    assert_eq!(judge(&policy, "x", input), Ok(()));
}

#[test]
fn an_error_gives_its_line_and_column() {
    let error = Cedar::parse("// é\r\npermit (principal, action resource);").unwrap_err();
    assert!(matches!(error, Error::Invalid { line: 2, column: 27, .. }), "{error}");
    let error = Cedar::parse("forbid (principal == ?principal, action, resource);").unwrap_err();
    assert_eq!(error.to_string(), "Cedar policy, line 1, column 22: templates are not supported");
}

#[test]
fn deep_policies_work_up_to_the_limits_and_are_refused_past_them() {
    let shapes = |brackets: usize, chain: usize| {
        [
            format!("{}true{}", "(".repeat(brackets), ")".repeat(brackets)),
            format!("{}true", "false || ".repeat(chain)),
            format!("{}true", "if false then false else ".repeat(chain)),
            format!("{}1 > 0", "1 + ".repeat(chain)),
        ]
    };
    for condition in shapes(31, 490) {
        assert_eq!(judge(&when(&condition), "x", json!({})), Ok(()));
    }
    for condition in shapes(20_000, 20_000) {
        assert!(matches!(Cedar::parse(&when(&condition)), Err(Error::Invalid { line: 1, .. })));
    }
}
