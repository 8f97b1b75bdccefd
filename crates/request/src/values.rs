//! Values whose limits are in their types, so that what is checked and what is described are the same.

use std::collections::BTreeMap;

use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::{Invalid, Unread};

/// Gives a type a schema that is written out wherever the type is used.
#[macro_export]
macro_rules! inline_schema {
    ([$($generics:tt)*] $type:ty, |$types:pat_param| $schema:expr) => {
        impl<$($generics)*> schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($types: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}

/// Declares strings that must pass a test. Each has its name, the test, what it must be, and any more of its schema.
#[macro_export]
macro_rules! checked_texts {
    ($($visibility:vis $name:ident($is_valid:expr, $rule:literal $(, $key:literal: $value:expr)*);)*) => {$(
        #[doc = $rule]
        $visibility struct $name($visibility String);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                $crate::checked_text(deserializer, $is_valid, $rule).map(Self)
            }
        }

        $crate::inline_schema!([] $name, |_| schemars::json_schema!({
            "type": "string",
            "description": concat!("It must be ", $rule, "."),
            $($key: $value,)*
        }));
    )*};
}

#[doc(hidden)]
pub fn checked_text<'de, D: Deserializer<'de>>(
    deserializer: D,
    is_valid: fn(&str) -> bool,
    rule: &str,
) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    if is_valid(&text) { Ok(text) } else { Err(Error::custom(format_args!("must be {rule}"))) }
}

/// Declares the content of a variant that the API has and reinsman does not. Reading it fails with that name.
/// Mark the variant `#[schemars(skip)]`.
#[macro_export]
macro_rules! unsupported {
    ($visibility:vis $name:ident, $what:literal) => {
        $visibility enum $name {}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(_: D) -> std::result::Result<Self, D::Error> {
                Err(serde::de::Error::custom(concat!("reinsman does not support ", $what, " yet")))
            }
        }
    };
}

/// A string of so many characters.
pub struct Text<const MIN: usize, const MAX: usize>(pub String);

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Text<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        check_size(text.chars().count(), MIN, MAX, "characters")?;
        Ok(Self(text))
    }
}

inline_schema!([const MIN: usize, const MAX: usize] Text<MIN, MAX>,
    |_| json_schema!({ "type": "string", "minLength": MIN, "maxLength": MAX }));

pub struct Number<const MIN: usize, const MAX: usize>(pub usize);

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Number<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match usize::deserialize(deserializer)? {
            number if (MIN..=MAX).contains(&number) => Ok(Self(number)),
            _ => Err(Error::custom(format_args!("must be {MIN} to {MAX}"))),
        }
    }
}

inline_schema!([const MIN: usize, const MAX: usize] Number<MIN, MAX>,
    |_| json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX }));

/// An array of so many items.
pub struct List<T, const MIN: usize, const MAX: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MIN: usize, const MAX: usize> Deserialize<'de> for List<T, MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::deserialize(deserializer)?;
        check_size(items.len(), MIN, MAX, "items")?;
        Ok(Self(items))
    }
}

impl<T, const MAX: usize> Default for List<T, 0, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MIN: usize, const MAX: usize> List<T, MIN, MAX> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Vec<U> {
        let mut converted = Vec::with_capacity(self.0.len());
        for item in self.0 {
            converted.push(convert(item));
        }
        converted
    }

    /// Converts each item of the list at `path`. A complaint names the item's place.
    pub fn try_map<U>(
        self,
        path: &str,
        mut convert: impl FnMut(T) -> Result<U, Invalid>,
    ) -> Result<Vec<U>, Invalid> {
        let mut converted = Vec::with_capacity(self.0.len());
        for item in self.0 {
            let index = converted.len();
            converted.push(convert(item).map_err(|invalid| invalid.within(&format!("{path}[{index}]")))?);
        }
        Ok(converted)
    }
}

inline_schema!([T: JsonSchema, const MIN: usize, const MAX: usize] List<T, MIN, MAX>,
    |types| json_schema!({ "type": "array", "items": types.subschema_for::<T>(), "minItems": MIN, "maxItems": MAX }));

fn check_size<E: Error>(size: usize, min: usize, max: usize, unit: &str) -> Result<(), E> {
    if (min..=max).contains(&size) {
        return Ok(());
    }
    Err(E::custom(format_args!("must have {min} to {max} {unit}")))
}

/// A field for which being left out is not the same as null. It needs `#[serde(default)]`.
///
/// `Omittable<T>` refuses null, and in `Omittable<Option<T>>` null clears what is there.
pub struct Omittable<T>(pub Option<T>);

impl<T> Default for Omittable<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Omittable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Some(T::deserialize(deserializer)?)))
    }
}

impl<T> Omittable<T> {
    /// Replaces `target`, unless the field was left out.
    pub fn update<U>(self, target: &mut U, convert: impl FnOnce(T) -> U) {
        if let Some(given) = self.0 {
            *target = convert(given);
        }
    }
}

inline_schema!([T: JsonSchema] Omittable<T>, |types| types.subschema_for::<T>());

/// A string, or the object that it is short for. The reader knows this type by its name.
#[derive(Deserialize)]
pub enum TextOr<T, O> {
    Text(T),
    Object(O),
}

inline_schema!([T: JsonSchema, O: JsonSchema] TextOr<T, O>,
    |types| json_schema!({ "anyOf": [types.subschema_for::<T>(), types.subschema_for::<O>()] }));

/// A request's `metadata`. It needs `#[serde(default)]`.
#[derive(Default, Deserialize)]
pub struct MetadataPatch(Value);

impl MetadataPatch {
    const MAX_PAIRS: usize = 16;

    /// A string sets a key, and null deletes it.
    pub fn apply(self, metadata: &mut BTreeMap<String, String>) -> Result<(), Invalid> {
        self.apply_keeping(metadata, |_| true)
    }

    /// Only the strings that are `kept` set their key; the others delete it.
    pub fn apply_keeping(
        self,
        metadata: &mut BTreeMap<String, String>,
        kept: fn(&str) -> bool,
    ) -> Result<(), Invalid> {
        self.merge(metadata, kept).map_err(|invalid| invalid.within("metadata").coded("invalid_metadata"))
    }

    fn merge(self, metadata: &mut BTreeMap<String, String>, kept: fn(&str) -> bool) -> Result<(), Invalid> {
        let pairs = Unread::<Option<BTreeMap<String, Option<Text<0, 512>>>>>::from(self.0).read()?;
        for (key, value) in pairs.unwrap_or_default() {
            if !(1..=64).contains(&key.chars().count()) {
                return Err(Invalid::new("", "a key must have 1 to 64 characters"));
            }
            match value.filter(|value| kept(&value.0)) {
                Some(Text(value)) => metadata.insert(key, value),
                None => metadata.remove(&key),
            };
        }
        if metadata.len() > Self::MAX_PAIRS {
            return Err(Invalid::new("", format_args!("may hold at most {} pairs", Self::MAX_PAIRS)));
        }
        Ok(())
    }
}

inline_schema!([] MetadataPatch, |_| json_schema!({
    "description": "A string sets a key, and null deletes it. At most 16 pairs may remain.",
    "type": ["object", "null"],
    "propertyNames": { "minLength": 1, "maxLength": 64 },
    "additionalProperties": { "type": ["string", "null"], "maxLength": 512 },
}));
