//! The replies that have the same form for all resources.

use std::{borrow::Cow, marker::PhantomData};

use reinsman_protocol::Timestamp;
use reinsman_store::{Kind, Record};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::ApiResource;
use crate::http::{replies, require_field, require_type};

/// A document as the API shows it: its own fields, and the id, type and times of its record.
pub(crate) struct Shown<D: ApiResource> {
    pub(super) record: RecordFields,
    pub(crate) fields: D::Fields,
}

replies! {
    pub(super) struct RecordFields {
        id: String,
        r#type: Kind,
        created_at: Timestamp,
        updated_at: Timestamp,
        archived_at: Option<Timestamp>,
    }
}

impl RecordFields {
    pub(super) fn of(record: &Record) -> Self {
        let &Record { kind, created_at, updated_at, archived_at, .. } = record;
        Self { id: record.id.clone(), r#type: kind, created_at, updated_at, archived_at }
    }

    /// Some documents hold their own id too, which must appear once.
    fn added_to(&self, mut fields: Value) -> Value {
        if let (Value::Object(fields), Value::Object(added)) = (&mut fields, json!(self)) {
            fields.extend(added);
        }
        fields
    }

    fn added_to_schema(kind: Kind, mut fields: Schema, types: &mut SchemaGenerator) -> Schema {
        let added = Self::json_schema(types).to_value();
        for (name, schema) in added["properties"].as_object().into_iter().flatten() {
            require_field(&mut fields, name, schema.clone());
        }
        require_type(&mut fields, kind);
        // The comment on a stored type is about its storage.
        fields.remove("description");
        fields
    }
}

impl<D: ApiResource> Serialize for Shown<D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.record.added_to(json!(self.fields)).serialize(serializer)
    }
}

impl<D: ApiResource> JsonSchema for Shown<D> {
    fn schema_name() -> Cow<'static, str> {
        pascal_case(D::KIND).into()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        RecordFields::added_to_schema(D::KIND, D::Fields::json_schema(types), types)
    }
}

/// The reply to a DELETE, which names what is gone in `id` and in `{kind}_id`.
pub(crate) struct Deleted<D>(String, PhantomData<D>);

impl<D> Deleted<D> {
    pub(crate) fn new(id: &str) -> Self {
        Self(id.into(), PhantomData)
    }
}

impl<D: ApiResource> Serialize for Deleted<D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        deleted(D::KIND, &self.0).serialize(serializer)
    }
}

impl<D: ApiResource> JsonSchema for Deleted<D> {
    fn schema_name() -> Cow<'static, str> {
        format!("Deleted{}", pascal_case(D::KIND)).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        deleted_schema(D::KIND)
    }
}

fn deleted(kind: Kind, id: &str) -> Value {
    json!({ "id": id, "type": format!("{kind}_deleted"), format!("{kind}_id"): id })
}

fn deleted_schema(kind: Kind) -> Schema {
    let mut schema = json_schema!({ "type": "object" });
    for name in ["id", &format!("{kind}_id")] {
        require_field(&mut schema, name, json!({ "type": "string" }));
    }
    require_type(&mut schema, &format!("{kind}_deleted"));
    schema
}

fn pascal_case(kind: Kind) -> String {
    kind.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
