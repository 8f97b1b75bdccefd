//! What a handler can answer.

use std::{borrow::Cow, marker::PhantomData};

use axum::{
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{Content, JSON};

/// Declares what the server answers.
macro_rules! replies {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        $item
    )*};
}

/// The same for structs that have a `type` field, each after the value of that field.
macro_rules! typed_replies {
    ($($type:literal => $item:item)*) => {$(
        #[derive(serde::Serialize, schemars::JsonSchema)]
        #[serde(tag = "type", rename(serialize = $type))]
        #[schemars(transform = |schema: &mut schemars::Schema| $crate::http::require_type(schema, $type))]
        $item
    )*};
}

pub(crate) use {replies, typed_replies};

pub(crate) trait Reply: 'static {
    const CONTENT: Content;

    fn into_response(self) -> Response;
}

impl<T: Serialize + JsonSchema + 'static> Reply for T {
    const CONTENT: Content = Content { media_type: JSON, schema: SchemaGenerator::subschema_for::<T> };

    fn into_response(self) -> Response {
        IntoResponse::into_response(([(CONTENT_TYPE, JSON)], encode(&self)))
    }
}

pub(crate) fn encode(reply: &impl Serialize) -> String {
    serde_json::to_string(reply).expect("replies have only string keys")
}

pub(crate) struct PlainText(pub(crate) String);

impl Reply for PlainText {
    const CONTENT: Content = Content { media_type: "text/plain", schema: String::json_schema };

    fn into_response(self) -> Response {
        IntoResponse::into_response(self.0)
    }
}

/// A `T` that is JSON text already, so that its size is known.
#[derive(Serialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Encoded<T> {
    json: Box<RawValue>,
    #[serde(skip)]
    of: PhantomData<fn() -> T>,
}

impl<T: Serialize> Encoded<T> {
    pub(crate) fn new(value: &T) -> Self {
        let json = serde_json::value::to_raw_value(value).expect("replies have only string keys");
        Self { json, of: PhantomData }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.json.get().len()
    }
}

impl<T: JsonSchema> JsonSchema for Encoded<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::schema_id()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        T::json_schema(types)
    }
}

pub(crate) fn require_type(object: &mut Schema, value: &str) {
    require_field(object, "type", json!({ "type": "string", "const": value }));
}

pub(crate) fn require_field(object: &mut Schema, name: &str, schema: Value) {
    let object = object.ensure_object();
    object.entry("properties").or_insert(json!({}))[name] = schema;
    if let Some(names) = object.entry("required").or_insert(json!([])).as_array_mut()
        && !names.contains(&json!(name))
    {
        names.push(json!(name));
    }
}
