//! Sequences of JSON documents made from real ones. Changing bytes at random seldom leaves JSON.

use libfuzzer_sys::arbitrary::Result;
use serde_json::{Value, json};

use crate::{Input, few};

pub(crate) struct Stock {
    documents: Vec<Value>,
    /// Every value in them, with the name that it stands under.
    fields: Vec<(String, Value)>,
}

impl Stock {
    pub(crate) fn new(lines: &str) -> Self {
        let documents = Vec::from_iter(lines.lines().map(|line| serde_json::from_str(line).unwrap()));
        let mut fields = Vec::new();
        documents.iter().for_each(|document| gather("", document, &mut fields));
        Self { documents, fields }
    }

    /// Runs of the documents, in any order, with some of their values changed.
    pub(crate) fn sequence(&self, input: &mut Input<'_>) -> Result<Vec<Value>> {
        const LONGEST: usize = 200;
        let mut sequence = Vec::new();
        let mut next = 0;
        while !input.is_empty() && sequence.len() < LONGEST {
            match (input.int_in_range(0..=2)?, sequence.last_mut()) {
                (0, _) => next = input.choose_index(self.documents.len())?,
                (1, Some(last)) => self.change("", last, input)?,
                _ => {
                    let run = self.documents.iter().skip(next).take(input.int_in_range(1..=16)?);
                    next += run.len();
                    sequence.extend(run.cloned());
                }
            }
        }
        Ok(sequence)
    }

    fn change(&self, name: &str, value: &mut Value, input: &mut Input<'_>) -> Result<()> {
        let goes_deeper = name.is_empty() || input.ratio(3, 4)?;
        match value {
            Value::Object(fields) if goes_deeper => {
                let index = input.int_in_range(0..=fields.len())?;
                if let Some((name, value)) = fields.iter_mut().nth(index) {
                    return self.change(name, value, input);
                }
                fields.extend([input.choose(&self.fields)?.clone()]);
            }
            Value::Array(items) if goes_deeper && !items.is_empty() => {
                let index = input.choose_index(items.len())?;
                self.change(name, &mut items[index], input)?;
            }
            _ => *value = self.other(name, input)?,
        }
        Ok(())
    }

    fn other(&self, name: &str, input: &mut Input<'_>) -> Result<Value> {
        Ok(match input.int_in_range(0..=5)? {
            0 => input.choose(&self.fields)?.1.clone(),
            1 => input.arbitrary::<u8>()?.into(),
            2 => String::from_utf8_lossy(few(input, 40)?).into(),
            3 => input
                .choose(&[json!(null), json!(true), json!(u64::MAX), json!(-1), json!([]), json!({})])?
                .clone(),
            _ => {
                let namesakes = Vec::from_iter(self.fields.iter().filter(|(other, _)| other == name));
                input.choose(&namesakes)?.1.clone()
            }
        })
    }
}

/// Now and then, puts any bytes in place of some.
pub(crate) struct Damage<'a>(Vec<(u16, u8, &'a [u8])>);

impl<'a> Damage<'a> {
    pub(crate) fn new(input: &mut Input<'a>) -> Result<Self> {
        let count = input.int_in_range(0..=7_u8)?.saturating_sub(4);
        let splices = (0..count).map(|_| Ok((input.arbitrary()?, input.arbitrary()?, few(input, 255)?)));
        splices.collect::<Result<_>>().map(Self)
    }

    pub(crate) fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for &(place, lost, added) in &self.0 {
            let start = usize::from(place) % (bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + usize::from(lost)), added.iter().copied());
        }
        bytes
    }
}

fn gather(name: &str, value: &Value, fields: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(inner) => inner.iter().for_each(|(name, value)| gather(name, value, fields)),
        Value::Array(items) => items.iter().for_each(|item| gather(name, item, fields)),
        _ => {}
    }
    let field = (name.to_owned(), value.clone());
    if !name.is_empty() && !fields.contains(&field) {
        fields.push(field);
    }
}
