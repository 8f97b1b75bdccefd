//! Puts tool calls to the `cedar-policy` crate.

use std::sync::{Arc, LazyLock};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, EntityId, EntityTypeName, EntityUid,
    PolicyId, PolicySet, Request, RestrictedExpression as Expression,
};
use miette::Diagnostic;
use reinsman_protocol::Object;
use serde_json::{Number, Value};

use super::{Denial, Error, limits};
use crate::redact_secrets;

/// Cedar recurses with large frames, and a verdict must not depend on how much stack the caller has left.
const STACK_A_LEVEL: usize = if cfg!(debug_assertions) { 256 * 1024 } else { 32 * 1024 };
const MAX_INPUT_DEPTH: usize = 128;

static TYPES: LazyLock<[EntityTypeName; 3]> = LazyLock::new(|| {
    ["User", "Action", "Resource"].map(|name| name.parse().expect("a plain name is a type"))
});

#[derive(Clone, Debug)]
pub(super) struct Policies {
    set: Arc<PolicySet>,
    depth: usize,
}

impl Policies {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let depth = limits::depth_of(text).map_err(|(at, message)| invalid(text, at, message))?;
        let set = with_stack(depth, || {
            text.parse::<PolicySet>().map_err(|errors| {
                let label = errors.labels().and_then(|mut labels| labels.next());
                let hint = label.as_ref().and_then(|label| label.label()).map(|hint| format!(" ({hint})"));
                let at = label.map_or(0, |label| label.offset());
                invalid(text, at, format!("{errors}{}", hint.unwrap_or_default()))
            })
        })?;
        // Nothing links a template, so a `forbid` written as one would silently never apply.
        if set.templates().next().is_some() {
            let at = text.find("?principal").or_else(|| text.find("?resource")).unwrap_or_default();
            return Err(invalid(text, at, "templates are not supported".into()));
        }
        Ok(Self { set: Arc::new(set), depth })
    }

    pub(super) fn judge(
        &self,
        tool: &str,
        input: &Object,
        call_count: u64,
        hour_utc: u8,
    ) -> Result<(), Denial> {
        let input_depth = depth_of(input);
        if input_depth > MAX_INPUT_DEPTH {
            return Err(Denial::Input(format!("it is nested more than {MAX_INPUT_DEPTH} deep")));
        }
        let response = with_stack(self.depth + input_depth, || {
            let request =
                request(tool, input, call_count, hour_utc).map_err(|it| Denial::Input(safe(&it)))?;
            Ok(Authorizer::new().is_authorized(&request, &self.set, &Entities::empty()))
        })?;
        // Cedar skips a policy that fails, even a `forbid`.
        let failures =
            response.diagnostics().errors().map(|AuthorizationError::PolicyEvaluationError(error)| {
                (self.name(error.policy_id()), safe(error.inner()))
            });
        let forbidding = response.diagnostics().reason().map(|id| self.name(id));
        match (response.decision(), forbidding.min(), failures.min()) {
            (Decision::Deny, Some(policy), _) => Err(Denial::Forbidden { policy }),
            (_, _, Some((policy, reason))) => Err(Denial::Failed { policy, reason }),
            (Decision::Deny, None, None) => Err(Denial::NotPermitted),
            (Decision::Allow, _, None) => Ok(()),
        }
    }

    fn name(&self, id: &PolicyId) -> String {
        self.set.annotation(id, "id").map_or_else(|| id.to_string(), Into::into)
    }
}

fn with_stack<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    let bytes = (depth + 8) * STACK_A_LEVEL;
    stacker::maybe_grow(bytes, bytes, work)
}

fn invalid(text: &str, at: usize, message: String) -> Error {
    let before = text.get(..at).unwrap_or(text);
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    Error::Invalid { line: before.matches('\n').count() + 1, column, message }
}

/// Cedar's errors may quote the input.
fn safe(error: &impl ToString) -> String {
    let text = error.to_string();
    redact_secrets(&text).map_or(text, |redacted| redacted.text).chars().take(300).collect()
}

fn request(
    tool: &str,
    input: &Object,
    call_count: u64,
    hour_utc: u8,
) -> Result<Request, Box<dyn std::error::Error>> {
    let session = Expression::new_record([
        ("call_count".into(), Expression::new_long(call_count.try_into().unwrap_or(i64::MAX))),
        ("hour_utc".into(), Expression::new_long(hour_utc.into())),
    ])?;
    let context = Context::from_pairs([("input".into(), record(input)), ("session".into(), session)])?;
    let [user, action, resource] = TYPES.clone();
    let uid = |kind, id| EntityUid::from_type_name_and_id(kind, EntityId::new(id));
    Ok(Request::new(uid(user, "anonymous"), uid(action, tool), uid(resource, "agent"), context, None)?)
}

/// Built value by value, since Cedar's own JSON reader gives keys such as `__entity` a meaning.
fn record(fields: &Object) -> Expression {
    let fields = fields.iter().filter_map(|(key, value)| Some((key.clone(), expression(value)?)));
    Expression::new_record(fields).expect("a JSON object's keys are distinct")
}

/// Cedar has no null, so a null is left out.
fn expression(value: &Value) -> Option<Expression> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(value) => Expression::new_bool(*value),
        Value::Number(value) => number(value),
        Value::String(text) => Expression::new_string(text.clone()),
        Value::Array(items) => Expression::new_set(items.iter().filter_map(expression)),
        Value::Object(fields) => record(fields),
    })
}

/// A whole number is a `Long`, a fraction a `decimal`, and what fits neither a string.
fn number(number: &Number) -> Expression {
    match (number.as_i64(), number.as_f64().filter(|float| float.abs() < 9e14)) {
        (Some(whole), _) => Expression::new_long(whole),
        (None, Some(float)) if float.fract() == 0.0 => Expression::new_long(float as i64),
        (None, Some(float)) => Expression::new_decimal(format!("{float:.4}")),
        (None, None) => Expression::new_string(number.to_string()),
    }
}

fn depth_of(input: &Object) -> usize {
    let mut pending: Vec<_> = input.values().map(|value| (value, 1)).collect();
    let mut deepest = 0;
    while let Some((value, depth)) = pending.pop() {
        deepest = deepest.max(depth);
        let items = value.as_array().into_iter().flatten();
        let fields = value.as_object().into_iter().flat_map(Object::values);
        pending.extend(items.chain(fields).map(|child| (child, depth + 1)));
    }
    deepest
}
