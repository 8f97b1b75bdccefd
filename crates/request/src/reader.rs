//! Reads one value of a request. Little here is generic, since that would be compiled again for each type.

use serde_json::{Map, Value};

use crate::{Field, Invalid, Request, Shape};

const TAG: &str = "type";

type Result<T> = std::result::Result<T, Invalid>;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(crate) value: &'a Value,
    origin: Origin,
    /// Whether it is read for a `rest`, so that the outer type has looked for unknown fields already.
    is_rest: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Body,
    Query,
    Form,
}

/// The fields of an object that are still to be read, in the order of their declaration.
pub struct Fields<'a> {
    object: Reader<'a>,
    declared: std::slice::Iter<'static, Field>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(value: &'a Value, origin: Origin) -> Self {
        Self { value, origin, is_rest: false }
    }

    pub(crate) fn inner(self, value: &'a Value) -> Self {
        Self::new(value, self.origin)
    }

    /// Whether all values are text, and an array of one item is that item.
    fn is_all_text(self) -> bool {
        self.origin != Origin::Body
    }

    pub(crate) fn expected(self, what: &str) -> Invalid {
        match self.value {
            Value::Array(_) if self.is_all_text() => Invalid::new("", "is given more than once"),
            _ => Invalid::new("", format_args!("expected {what}")),
        }
    }

    pub(crate) fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn checked_text(self, is_valid: fn(&str) -> bool, rule: &str) -> Result<String> {
        let text = self.text()?;
        if is_valid(text) { Ok(text.into()) } else { Err(Invalid::new("", format_args!("must be {rule}"))) }
    }

    pub(crate) fn flag(self) -> Result<bool> {
        let parsed = self.value.as_str().filter(|_| self.is_all_text()).and_then(|text| text.parse().ok());
        self.value.as_bool().or(parsed).ok_or_else(|| self.expected("true or false"))
    }

    pub(crate) fn count(self) -> Result<u64> {
        let parsed = self.value.as_str().filter(|_| self.is_all_text()).and_then(|text| text.parse().ok());
        self.value.as_u64().or(parsed).ok_or_else(|| self.expected("a whole number that is not negative"))
    }

    pub(crate) fn items(self) -> Result<&'a [Value]> {
        match self.value {
            Value::Array(values) => Ok(values),
            only if self.is_all_text() => Ok(std::slice::from_ref(only)),
            _ => Err(self.expected("an array")),
        }
    }

    /// A complaint about an item of this array, as seen from the array.
    pub(crate) fn about_item(self, index: usize, invalid: Invalid) -> Invalid {
        if self.is_all_text() { invalid } else { invalid.within(&format!("[{index}]")) }
    }

    pub(crate) fn object(self) -> Result<&'a Map<String, Value>> {
        self.value.as_object().ok_or_else(|| self.expected("an object"))
    }

    pub(crate) fn refuse_unknown_fields(self, known: &[&str]) -> Result<()> {
        let Some(name) = self.object()?.keys().find(|name| !known.contains(&name.as_str())) else {
            return Ok(());
        };
        let what = if self.origin == Origin::Query { "query parameter" } else { "field" };
        let hint = if known.is_empty() {
            String::new()
        } else {
            format!("; the known ones are `{}`", known.join("`, `"))
        };
        Err(Invalid::new(name, format_args!("unknown {what}{hint}")))
    }

    pub fn fields(self, shape: &Shape) -> Result<Fields<'a>> {
        let Shape::Object { fields, .. } = shape else { unreachable!("only a struct has fields") };
        self.fields_beside(None, fields)
    }

    /// The identifier of the variant that `type` names, and its fields.
    pub fn variant(self, shape: &Shape) -> Result<(&'static str, Fields<'a>)> {
        let Shape::Union { variants, .. } = shape else { unreachable!("only an enum has variants") };
        let tag = self.object()?.get(TAG).ok_or_else(|| Invalid::new(TAG, "is required"))?;
        let tag = self.inner(tag).text().map_err(|invalid| invalid.within(TAG))?;
        let Some(variant) = variants.iter().find(|variant| variant.tag() == tag) else {
            let tags = Vec::from_iter(variants.iter().map(|variant| variant.tag()));
            return Err(Invalid::not_among(tag, &tags).within(TAG));
        };
        match variant.unsupported() {
            Some(what) => Err(Invalid::unsupported(TAG, what)),
            None => Ok((variant.identifier, self.fields_beside(Some(TAG), variant.fields)?)),
        }
    }

    fn fields_beside(self, tag: Option<&'static str>, declared: &'static [Field]) -> Result<Fields<'a>> {
        if !self.is_rest {
            let names = Field::all(declared).into_iter().map(Field::name);
            self.refuse_unknown_fields(&Vec::from_iter(tag.into_iter().chain(names)))?;
        }
        Ok(Fields { object: self, declared: declared.iter() })
    }
}

impl<'a> Fields<'a> {
    pub fn read_next<T: Request>(&mut self) -> Result<T> {
        match self.advance() {
            (path, Some(reader)) => match T::read(reader) {
                Err(invalid) => Err(invalid.within(path)),
                read => read,
            },
            (path, None) => match T::left_out() {
                Some(value) => Ok(value),
                None => Err(Invalid::new(path, "is required")),
            },
        }
    }

    /// The path of the next field, and its value unless it is left out.
    fn advance(&mut self) -> (&'static str, Option<Reader<'a>>) {
        let field = self.declared.next().expect("each declared field is read once");
        if field.is_rest() {
            return ("", Some(Reader { is_rest: true, ..self.object }));
        }
        (field.name(), self.object.value.get(field.name()).map(|value| self.object.inner(value)))
    }
}
