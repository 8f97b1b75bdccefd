//! Repairs a tool's input schema, since a provider that dislikes one refuses the whole request.
//!
//! A repair only loosens: the server still checks each call against what it meant.

use std::collections::{BTreeSet, HashMap};

use reinsman_protocol::Object;
use serde_json::{Value, json};

/// The server's own name for each property that had to be renamed.
pub(super) type Aliases = HashMap<String, String>;

/// In levels of JSON, the top one included.
const MAX_DEPTH: usize = 32;
/// How many branches and references are folded into the top level.
const MAX_FOLDS: usize = 128;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

pub(super) fn repair(schema: &Value, aliases: &mut Aliases) -> Object {
    let mut fold = Fold { root: schema, properties: Object::new(), open: Vec::new(), budget: MAX_FOLDS };
    let required = fold.add(schema);
    let properties = fold.properties;
    let mut legal = |name: &str| {
        let Some(alias) = alias(name) else { return name.to_owned() };
        aliases.insert(alias.clone(), name.to_owned());
        alias
    };
    let required: Vec<_> =
        required.into_iter().filter(|name| properties.contains_key(*name)).map(&mut legal).collect();
    let properties: Object = properties.into_iter().map(|(name, schema)| (legal(&name), schema)).collect();

    let mut top = json!({ "type": "object", "properties": properties });

    if !required.is_empty() {
        top["required"] = required.into();
    }
    let was_folded = ["allOf", "anyOf", "oneOf", "$ref"].iter().any(|key| schema.get(key).is_some());
    for key in ["description", "$defs", "definitions", "additionalProperties"] {
        if let Some(value) = schema.get(key).filter(|_| !(was_folded && key == "additionalProperties")) {
            top[key] = value.clone();
        }
    }
    // The first pass may remove what a reference points at.
    let clean_top = |top: Value| clean(&top, &top, 1);
    let Value::Object(top) = clean_top(clean_top(top)) else { unreachable!("a cleaned schema is an object") };
    top
}

/// Gathers the properties of a schema and of all its branches.
struct Fold<'a> {
    root: &'a Value,
    properties: Object,
    /// The schemas being folded, so that a reference back to one is not followed.
    open: Vec<&'a Value>,
    budget: usize,
}

impl<'a> Fold<'a> {
    /// Returns the properties that every input to `schema` needs.
    fn add(&mut self, schema: &'a Value) -> BTreeSet<&'a str> {
        if self.budget == 0 || self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            return BTreeSet::new();
        }
        self.budget -= 1;
        self.open.push(schema);
        for (name, new) in schema["properties"].as_object().into_iter().flatten() {
            widen(self.properties.entry(name).or_insert_with(|| new.clone()), new);
        }
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let mut required: BTreeSet<_> = list("required").filter_map(Value::as_str).collect();
        for part in list("allOf").chain(resolve(&schema["$ref"], self.root)) {
            required.extend(self.add(part));
        }
        for key in ["anyOf", "oneOf"] {
            let common = list(key).map(|branch| self.add(branch)).reduce(|common, next| &common & &next);
            required.extend(common.unwrap_or_default());
        }
        self.open.pop();
        required
    }
}

/// Branches often differ in one property, such as a tag, and each of its forms must stay possible.
fn widen(known: &mut Value, new: &Value) {
    if known == new {
        return;
    }
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(forms) if forms.contains(new) => {}
        Some(forms) => forms.push(new.clone()),
        None => *known = json!({ "anyOf": [known, new] }),
    }
}

fn resolve<'a>(reference: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?).filter(|target| target.is_object())
}

/// `schema`, which stands `depth` levels down, without the keywords that are malformed or too deep.
fn clean(schema: &Value, root: &Value, depth: usize) -> Value {
    let keywords = schema.as_object().filter(|_| depth + 2 <= MAX_DEPTH).into_iter().flatten();
    let mut cleaned: Object =
        keywords.filter_map(|(key, value)| Some((key.clone(), keyword(key, value, root, depth)?))).collect();
    let types = cleaned.get("type");
    // OpenAI refuses an array without `items`.
    if types.is_some_and(|it| it == "array" || it.as_array().is_some_and(|it| it.contains(&json!("array")))) {
        cleaned.entry("items").or_insert(json!({}));
    }
    cleaned.into()
}

fn keyword(key: &str, value: &Value, root: &Value, depth: usize) -> Option<Value> {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_list_of = |test: &dyn Fn(&Value) -> bool| {
        value.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(test))
    };
    let is_valid = match key {
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
            let named =
                value.as_object()?.iter().map(|(name, it)| (name.clone(), clean(it, root, depth + 2)));
            return Some(Value::Object(named.collect()));
        }
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
            let branches = value.as_array().filter(|branches| !branches.is_empty())?;
            return Some(branches.iter().map(|branch| clean(branch, root, depth + 2)).collect());
        }
        "additionalProperties" | "unevaluatedProperties" if value.is_boolean() => true,
        "items" | "additionalProperties" | "unevaluatedProperties" | "propertyNames" | "contains" => {
            return Some(clean(value, root, depth + 1));
        }
        // Loosening what stands under one of these could tighten the whole.
        "not" | "if" | "then" | "else" | "$schema" | "$id" => false,
        "$ref" => resolve(value, root).is_some(),
        "type" => is_type(value) || is_list_of(&is_type),
        "required" => is_list_of(&Value::is_string),
        "enum" | "examples" => is_list_of(&|_| true),
        "title" | "description" | "pattern" | "format" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.is_u64()
        }
        _ => true,
    };
    (is_valid && fits(value, MAX_DEPTH - depth)).then(|| value.clone())
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
        _ => true,
    }
}

/// A name within `^[a-zA-Z0-9_.-]{1,64}$`, if `name` is not one. It depends on nothing else, so it never changes.
fn alias(name: &str) -> Option<String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    if (1..=64).contains(&name.len()) && name.chars().all(is_legal) {
        return None;
    }
    let stem: String = name.chars().take(54).map(|c| if is_legal(c) { c } else { '_' }).collect();
    Some(format!("{}__{}", stem.trim_matches('_'), &blake3::hash(name.as_bytes()).to_hex()[..8]))
}

pub(super) fn could_be_alias(name: &str) -> bool {
    name.rsplit_once("__").is_some_and(|(_, hash)| hash.len() == 8)
}
