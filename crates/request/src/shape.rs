//! What a type takes, as data. The reader checks a request against it, and the type's schema is made from it.

use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub enum Shape {
    Described(fn(&mut SchemaGenerator) -> Schema),

    List {
        item: &'static Shape,
        min: usize,
        max: usize,
    },
    Nullable(&'static Shape),
    /// A field that may be left out.
    Optional(&'static Shape),
    Either(&'static Shape, &'static Shape),
    Object {
        name: &'static str,
        fields: &'static [Field],
    },
    Union {
        name: &'static str,
        variants: &'static [Variant],
    },
    Unsupported(&'static str),
}

pub struct Field {
    pub identifier: &'static str,
    pub attributes: &'static [(&'static str, &'static str)],
    pub shape: &'static Shape,
}

pub struct Variant {
    pub identifier: &'static str,
    pub name: &'static str,
    pub fields: &'static [Field],
}

impl Field {
    pub(crate) fn name(&self) -> &'static str {
        match self.attributes.iter().find(|(key, _)| *key == "name") {
            Some((_, name)) => name,
            None => self.identifier.trim_start_matches("r#").trim_start_matches('_'),
        }
    }

    pub(crate) fn is_rest(&self) -> bool {
        self.identifier == "rest"
    }

    /// `fields`, with those of a `rest` in its place.
    pub(crate) fn all(fields: &'static [Self]) -> Vec<&'static Self> {
        let mut all = Vec::new();
        for field in fields {
            match field.shape {
                Shape::Object { fields, .. } if field.is_rest() => all.extend(Self::all(fields)),
                _ => all.push(field),
            }
        }
        all
    }

    fn schema(&self, types: &mut SchemaGenerator) -> Value {
        let mut schema = self.shape.json(types);
        let mut comment = String::new();
        for (key, value) in self.attributes {
            match *key {
                "name" => {}
                "doc" => comment.push_str(value),
                keyword => schema[keyword] = json!(value),
            }
        }
        if !comment.is_empty() {
            schema["description"] = comment.trim().into();
        }
        schema
    }
}

impl Variant {
    /// The value of its `type`.
    pub(crate) fn tag(&self) -> String {
        let mut tag = String::new();
        for letter in self.name.chars() {
            tag.extend((letter.is_uppercase() && !tag.is_empty()).then_some('_'));
            tag.push(letter.to_ascii_lowercase());
        }
        tag
    }

    pub(crate) fn unsupported(&self) -> Option<&'static str> {
        match self.fields {
            [Field { shape: Shape::Unsupported(what), .. }] => Some(what),
            _ => None,
        }
    }
}

impl Shape {
    pub(crate) fn schema(&self, types: &mut SchemaGenerator) -> Schema {
        self.json(types).try_into().expect("a schema is an object")
    }

    pub(crate) fn inline_schema(&self, types: &mut SchemaGenerator) -> Schema {
        self.inline_json(types).try_into().expect("a schema is an object")
    }

    /// A struct or an enum is written once among the `types`, and referred to.
    fn json(&self, types: &mut SchemaGenerator) -> Value {
        let schema = self.inline_json(types);
        let (Self::Object { name, .. } | Self::Union { name, .. }) = self else { return schema };
        let known = types.definitions_mut().entry(*name).or_insert_with(|| schema.clone());
        assert!(*known == schema, "two types are called {name}");
        json!({ "$ref": format!("#{}/{name}", types.settings().definitions_path) })
    }

    fn inline_json(&self, types: &mut SchemaGenerator) -> Value {
        match *self {
            Self::Described(describe) => describe(types).to_value(),

            Self::List { item, max: usize::MAX, .. } => json!({ "type": "array", "items": item.json(types) }),
            Self::List { item, min, max } => {
                json!({ "type": "array", "items": item.json(types), "minItems": min, "maxItems": max })
            }
            Self::Nullable(inner) => or_null(inner.json(types)),
            Self::Optional(inner) => inner.json(types),
            Self::Either(one, other) => json!({ "anyOf": [one.json(types), other.json(types)] }),
            Self::Object { fields, .. } => object(None, fields, types),
            Self::Union { variants, .. } => {
                let supported = variants.iter().filter(|variant| variant.unsupported().is_none());
                json!({ "oneOf": Vec::from_iter(supported.map(|it| object(Some(it.tag()), it.fields, types))) })
            }
            Self::Unsupported(_) => json!({ "not": {} }),
        }
    }
}

fn or_null(mut schema: Value) -> Value {
    if !schema["type"].is_string() || schema.get("enum").or(schema.get("const")).is_some() {
        return json!({ "anyOf": [schema, { "type": "null" }] });
    }
    schema["type"] = json!([schema["type"], "null"]);
    schema
}

fn object(tag: Option<String>, fields: &'static [Field], types: &mut SchemaGenerator) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    if let Some(tag) = tag {
        properties.insert("type".into(), json!({ "type": "string", "const": tag }));
        required.push("type");
    }
    for field in Field::all(fields) {
        properties.insert(field.name().into(), field.schema(types));
        required.extend((!matches!(field.shape, Shape::Optional(_))).then(|| field.name()));
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
