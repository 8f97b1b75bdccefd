//! `/openapi.json`, made from the table of routes and the types in their handlers' signatures.
//!
//! The code that makes it would take a megabyte of the binary. So the server gives the crate's `openapi.json`, which
//! a test keeps the same as [`describe_api`].

use std::sync::LazyLock;

use axum::http::Method;
use reinsman_protocol::Object;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{
    http::{Content, Describe, ErrorReply, Handler, Operation, Reply, Result, Signature, Table},
    packed::unpack,
    tenants::TENANT_HEADER,
};

pub(crate) async fn serve() -> Result<&'static Object> {
    static DOCUMENT: LazyLock<Object> =
        LazyLock::new(|| serde_json::from_str(&unpack!("openapi.json")).expect("the document is an object"));
    Ok(&DOCUMENT)
}

#[derive(Default)]
struct Signatures(Vec<(Operation, Signature)>);

impl Table for Signatures {
    fn add<A, H: Handler<A>>(&mut self, operation: Operation, _: H) -> &mut Operation {
        &mut self.0.push_mut((operation, H::SIGNATURE)).0
    }
}

/// The API's description in OpenAPI 3.1.
pub fn describe_api() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut types = settings.into_generator();
    let mut paths = json!({});
    let open = crate::open_routes::<Signatures>().0.into_iter().map(|route| (route, false));
    let keyed = crate::keyed_routes::<Signatures>().0.into_iter().map(|route| (route, true));
    for ((operation, signature), needs_key) in keyed.chain(open) {
        let path = operation.path.replace("{*", "{");
        let method = operation.method.as_str().to_lowercase();
        paths[path][method] = describe(&operation, signature, needs_key, &mut types);
    }
    let error = content(ErrorReply::CONTENT, &mut types);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "reinsman",
            "description": "The Managed Agents API, with reinsman's additions.",
            "version": env!("CARGO_PKG_VERSION"),
            "license": { "name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE") },
        },
        "security": [{ "key": [] }, { "bearer": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "key": { "type": "apiKey", "in": "header", "name": "x-api-key" },
                "bearer": { "type": "http", "scheme": "bearer" },
            },
            "responses": { "Error": { "description": "The request was refused, or failed.", "content": error } },
            "schemas": types.take_definitions(true),
        },
    })
}

fn describe(
    operation: &Operation,
    signature: Signature,
    needs_key: bool,
    types: &mut SchemaGenerator,
) -> Value {
    let Operation { id, method, path, summary, header, reply_type } = operation;
    let Signature { query, body, reply } = signature;
    let reply = Content { media_type: reply_type.unwrap_or(reply.media_type), ..reply };
    let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(|name| parameter("path", name.trim_start_matches('*'), true, text()));
    let headers =
        [*header, needs_key.then_some(TENANT_HEADER), (method != Method::GET).then_some("Idempotency-Key")];
    let headers = headers.into_iter().flatten().map(|name| parameter("header", name, false, text()));
    let in_query = query.map(|query| query_parameters(query, types)).unwrap_or_default();
    let mut described = json!({
        "operationId": id,
        "tags": [id.split('.').next()],
        "parameters": Vec::from_iter(in_path.chain(in_query).chain(headers)),
        "responses": {
            "200": { "description": "Done.", "content": content(reply, types) },
            "default": { "$ref": "#/components/responses/Error" },
        },
    });
    if let Some(summary) = summary {
        described["summary"] = json!(summary);
    }
    if let Some(body) = body {
        described["requestBody"] = json!({ "required": true, "content": content(body, types) });
    }
    if !needs_key {
        described["security"] = json!([]);
    }
    described
}

fn query_parameters(query: Describe, types: &mut SchemaGenerator) -> Vec<Value> {
    let query = query(types).to_value();
    let is_required =
        |name: &str| query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let fields = query["properties"].as_object().into_iter().flatten();
    let describe = |(name, schema): (&String, &Value)| {
        let schema = without_null(schema.clone());
        let brackets = if schema["type"] == "array" { "[]" } else { "" };
        parameter("query", &format!("{name}{brackets}"), is_required(name), schema)
    };
    fields.map(describe).collect()
}

/// A parameter can be left out, but it cannot be null.
fn without_null(mut schema: Value) -> Value {
    if let Some(kind) = schema.pointer("/type/0").cloned() {
        schema["type"] = kind;
    }
    schema.pointer("/anyOf/0").cloned().unwrap_or(schema)
}

fn parameter(place: &str, name: &str, is_required: bool, schema: Value) -> Value {
    json!({ "name": name, "in": place, "required": is_required, "schema": schema })
}

fn text() -> Value {
    json!({ "type": "string", "minLength": 1 })
}

fn content(Content { media_type, schema }: Content, types: &mut SchemaGenerator) -> Value {
    json!({ media_type: { "schema": schema(types) } })
}
