//! Values whose limits are in their types, so that what is checked and what is described are the same.

use std::collections::BTreeMap;

use reinsman_protocol::Object;
use schemars::json_schema;
use serde_json::Value;

use crate::{Invalid, Reader, Request, Shape, Unread};

/// A string of so many characters.
pub struct Text<const MIN: usize, const MAX: usize>(pub String);

impl<const MIN: usize, const MAX: usize> Request for Text<MIN, MAX> {
    const SHAPE: &Shape =
        &Shape::Described(|_| json_schema!({ "type": "string", "minLength": MIN, "maxLength": MAX }));

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        let text = reader.text()?;
        check_size(text.chars().count(), MIN, MAX, "characters")?;
        Ok(Self(text.into()))
    }
}

pub struct Number<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> Request for Number<MIN, MAX> {
    const SHAPE: &Shape =
        &Shape::Described(|_| json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX }));

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        match usize::try_from(reader.count()?) {
            Ok(number) if (MIN..=MAX).contains(&number) => Ok(Self(number)),
            _ => Err(Invalid::new("", format_args!("must be {MIN} to {MAX}"))),
        }
    }
}

/// An array of so many items.
pub struct List<T, const MIN: usize, const MAX: usize>(pub Vec<T>);

impl<T: Request, const MIN: usize, const MAX: usize> Request for List<T, MIN, MAX> {
    const SHAPE: &Shape = &Shape::List { item: T::SHAPE, min: MIN, max: MAX };

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        check_size(reader.items()?.len(), MIN, MAX, "items")?;
        Ok(Self(Vec::read(reader)?))
    }
}

/// An array of any length. One that is left out is empty.
impl<T: Request> Request for Vec<T> {
    const SHAPE: &Shape = &Shape::Optional(&Shape::List { item: T::SHAPE, min: 0, max: usize::MAX });

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        let mut items = Self::new();
        for item in reader.items()? {
            match T::read(reader.inner(item)) {
                Ok(item) => items.push(item),
                Err(invalid) => return Err(reader.about_item(items.len(), invalid)),
            }
        }
        Ok(items)
    }

    fn left_out() -> Option<Self> {
        Some(Self::new())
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

fn check_size(size: usize, min: usize, max: usize, unit: &str) -> Result<(), Invalid> {
    if (min..=max).contains(&size) {
        return Ok(());
    }
    let amount = if min == max { format!("exactly {min}") } else { format!("{min} to {max}") };
    Err(Invalid::new("", format_args!("must have {amount} {unit}")))
}

impl<T: Request> Request for Box<T> {
    const SHAPE: &Shape = T::SHAPE;

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        Ok(Self::new(T::read(reader)?))
    }
}

/// `None` if it is null or left out.
impl<T: Request> Request for Option<T> {
    const SHAPE: &Shape = &Shape::Optional(&Shape::Nullable(T::SHAPE));

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        if reader.value.is_null() { Ok(None) } else { Ok(Some(T::read(reader)?)) }
    }

    fn left_out() -> Option<Self> {
        Some(None)
    }
}

/// A field for which being left out is not the same as null.
///
/// `Omittable<T>` refuses null, and in `Omittable<Option<T>>` null clears what is there.
pub struct Omittable<T>(pub Option<T>);

impl<T> Default for Omittable<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Request> Request for Omittable<T> {
    const SHAPE: &Shape = &Shape::Optional(T::SHAPE);

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        Ok(Self(Some(T::read(reader)?)))
    }

    fn left_out() -> Option<Self> {
        Some(Self(None))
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

/// A string, or the object that it is short for.
pub enum TextOr<T, O> {
    Text(T),
    Object(O),
}

impl<T: Request, O: Request> Request for TextOr<T, O> {
    const SHAPE: &Shape = &Shape::Either(T::SHAPE, O::SHAPE);

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        match reader.value {
            Value::String(_) => Ok(Self::Text(T::read(reader)?)),
            Value::Object(_) => Ok(Self::Object(O::read(reader)?)),
            _ => Err(reader.expected("a string or an object")),
        }
    }
}

/// A request's `metadata`. It is checked when it is applied.
pub struct MetadataPatch(Value);

impl Request for MetadataPatch {
    const SHAPE: &Shape = &Shape::Optional(&Shape::Described(|_| {
        json_schema!({
            "description": "A string sets a key, and null deletes it. At most 16 pairs may remain.",
            "type": ["object", "null"],
            "propertyNames": { "minLength": 1, "maxLength": 64 },
            "additionalProperties": { "type": ["string", "null"], "maxLength": 512 },
        })
    }));

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        Ok(Self(reader.value.clone()))
    }

    fn left_out() -> Option<Self> {
        Some(Self(Value::Null))
    }
}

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
        let pairs = Unread::<Option<Object>>::from(self.0).read()?;
        for (key, value) in pairs.unwrap_or_default() {
            if !(1..=64).contains(&key.chars().count()) {
                return Err(Invalid::new("", "a key must have 1 to 64 characters"));
            }
            let value = Unread::<Option<Text<0, 512>>>::from(value).read().map_err(|it| it.within(&key))?;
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
