//! Values with limits, and other pieces of schemas.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

/// Gives a type a schema that is written out wherever the type is used.
macro_rules! inline_schemas {
    ($([$($generics:tt)*] $type:ty => |$types:pat_param| $schema:expr;)*) => {$(
        impl<$($generics)*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($types: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

pub(crate) struct Text<const MIN: usize, const MAX: usize>;
pub(crate) struct Number<const MIN: usize, const MAX: usize>;
pub(crate) struct List<T, const MIN: usize, const MAX: usize>(Vec<T>);
/// With `#[schemars(default)]`, a field that may be left out but not null.
pub(crate) struct Omittable<T>(Option<T>);
/// An option that reinsman lacks, so it can only be null.
pub(crate) type Unsupported = Option<()>;
pub(crate) struct HttpUrl;
pub(crate) struct Sha256;
pub(crate) struct Binary;
pub(crate) struct MetadataPatch;
pub(crate) struct WebhookEventType;

inline_schemas! {
    [const MIN: usize, const MAX: usize] Text<MIN, MAX> =>
        |_| json_schema!({ "type": "string", "minLength": MIN, "maxLength": MAX });
    [const MIN: usize, const MAX: usize] Number<MIN, MAX> =>
        |_| json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX });
    [T: JsonSchema, const MIN: usize, const MAX: usize] List<T, MIN, MAX> => |types| json_schema!({
        "type": "array",
        "items": types.subschema_for::<T>(),
        "minItems": MIN,
        "maxItems": MAX,
    });
    [T: JsonSchema] Omittable<T> => |types| types.subschema_for::<T>();
    [] HttpUrl => |_| json_schema!({ "type": "string", "description": "An http or https URL." });
    [] Sha256 => |_| json_schema!({ "type": "string", "pattern": "^[0-9a-f]{64}$" });
    [] Binary => |_| json_schema!({ "type": "string", "format": "binary" });
    [] MetadataPatch => |_| json_schema!({
        "description": "A string sets a key, and null deletes it. At most 16 pairs may remain.",
        "type": "object",
        "propertyNames": { "minLength": 1, "maxLength": 64 },
        "additionalProperties": { "type": ["string", "null"], "maxLength": 512 },
    });
    [] WebhookEventType => |_| json_schema!({ "type": "string", "enum": reinsman_resources::outbox::EVENTS });
}

impl<T> Default for Omittable<T> {
    fn default() -> Self {
        Self(None)
    }
}

/// A transform that gives an object its `type`.
pub(super) fn typed(kind: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| require(schema, "type", json!({ "type": "string", "const": kind }))
}

/// A transform for the reply to a DELETE, which names what is gone in `{kind}_id` too.
pub(super) fn tombstone(kind: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        require(schema, "type", json!({ "type": "string", "const": format!("{kind}_deleted") }));
        require(schema, &format!("{kind}_id"), json!({ "type": "string" }));
    }
}

fn require(object: &mut Schema, name: &str, schema: serde_json::Value) {
    let object = object.ensure_object();
    object.entry("properties").or_insert(json!({}))[name] = schema;
    if let Some(names) = object.entry("required").or_insert(json!([])).as_array_mut()
        && !names.contains(&json!(name))
    {
        names.push(json!(name));
    }
}
