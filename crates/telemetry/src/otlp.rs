//! The part of OTLP's trace messages that we send and read, with the field numbers of `opentelemetry-proto`.

use prost::{Message, Oneof};
use serde_json::json;

#[derive(Message)]
struct ExportRequest {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
pub(crate) struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
pub(crate) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected_spans: i64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Clone, Message)]
pub(crate) struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, required, tag = "1")]
    scope: Scope,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
pub(crate) struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
}

#[derive(Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "3")]
    pub code: i32,
}

#[derive(Clone, Message)]
pub(crate) struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

#[derive(Clone, Message)]
pub(crate) struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 3, 4, 5")]
    value: Option<Value>,
}

#[derive(Clone, Oneof)]
enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(int64, tag = "3")]
    Integer(i64),
    #[prost(double, tag = "4")]
    Real(f64),
    #[prost(message, tag = "5")]
    List(List),
}

#[derive(Clone, Message)]
struct List {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

impl Resource {
    pub(crate) fn new(attributes: impl IntoIterator<Item = (String, String)>) -> Self {
        let attributes = attributes.into_iter().map(|(key, value)| KeyValue { key, value: value.into() });
        Self { attributes: attributes.collect() }
    }

    /// The body of a request that exports these spans.
    pub(crate) fn request(&self, spans: Vec<Span>) -> Vec<u8> {
        let scope = Scope { name: "reinsman".into(), version: env!("CARGO_PKG_VERSION").into() };
        let spans = ResourceSpans { resource: self.clone(), scope_spans: vec![ScopeSpans { scope, spans }] };
        ExportRequest { resource_spans: vec![spans] }.encode_to_vec()
    }
}

impl Span {
    pub(crate) fn set(&mut self, key: &str, value: impl Into<AnyValue>) {
        self.attributes.push(KeyValue { key: key.to_owned(), value: value.into() });
    }

    pub(crate) fn set_some(&mut self, key: &str, value: Option<impl Into<AnyValue>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// For people and `jq`.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let attributes = self.attributes.iter().map(|pair| (pair.key.clone(), pair.value.to_json()));
        json!({
            "name": self.name,
            "trace_id": hex(&self.trace_id),
            "span_id": hex(&self.span_id),
            "parent_span_id": hex(&self.parent_span_id),
            "start_time_unix_nano": self.start_time_unix_nano,
            "end_time_unix_nano": self.end_time_unix_nano,
            "attributes": serde_json::Map::from_iter(attributes),
        })
    }
}

impl AnyValue {
    fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Some(Value::Text(text)) => json!(text),
            Some(Value::Integer(number)) => json!(number),
            Some(Value::Real(number)) => json!(number),
            Some(Value::List(list)) => list.values.iter().map(Self::to_json).collect(),
            None => serde_json::Value::Null,
        }
    }
}

macro_rules! conversions {
    ($($name:ident: $from:ty => $value:expr,)*) => {$(
        impl From<$from> for AnyValue {
            fn from($name: $from) -> Self {
                Self { value: Some($value) }
            }
        }
    )*};
}

conversions! {
    text: String => Value::Text(text),
    text: &str => Value::Text(text.to_owned()),
    count: u64 => Value::Integer(count.try_into().unwrap_or(i64::MAX)),
    number: f64 => Value::Real(number),
    texts: [&str; 1] => Value::List(List { values: texts.map(Self::from).into() }),
}
