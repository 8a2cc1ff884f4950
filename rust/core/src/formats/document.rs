//! One view of XGBoost's two encodings, JSON and UBJSON.

use std::borrow::Cow;

use crate::Result;
use crate::error::{damaged, require};

const MAX_NESTING: usize = 32;

pub enum Document<'a> {
    Null,
    Number(f64),
    /// Kept apart, because category labels may not fit a float.
    Integer(i64),
    Text(&'a str),
    List(Vec<Document<'a>>),
    Packed(Packed<'a>),
    Object(Vec<(&'a [u8], Document<'a>)>),
}

/// Big-endian numbers of the type that `marker` names, read only when asked for.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    marker: u8,
    bytes: &'a [u8],
}

impl<'a> Document<'a> {
    pub fn from_ubjson(bytes: &'a [u8]) -> Result<Self> {
        Reader { rest: bytes, fields: Vec::new() }.value(0)
    }

    pub fn from_json(value: &'a serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Integer((*flag).into()),
            Value::Number(number) => {
                number.as_i64().map_or(Self::Number(number.as_f64().unwrap_or(f64::NAN)), Self::Integer)
            }
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Value::Object(fields) => {
                Self::Object(fields.iter().map(|(key, value)| (key.as_bytes(), Self::from_json(value))).collect())
            }
        }
    }

    pub fn find(&self, key: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|field| field.0 == key.as_bytes()).map(|field| &field.1)
    }

    pub fn get(&self, key: &str) -> Result<&Self> {
        self.find(key).ok_or_else(|| damaged(format!("{key:?} is missing")))
    }

    pub fn as_text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self, key: &str) -> Result<&'a str> {
        self.get(key)?.as_text().ok_or_else(|| damaged(format!("{key:?} is not text")))
    }

    /// A count that is written as text. Zero if it is absent.
    pub fn count(&self, key: &str) -> Result<usize> {
        let parse = |_| self.text(key)?.parse().map_err(|_| damaged(format!("{key:?} is not a count")));
        self.find(key).map_or(Ok(0), parse)
    }

    /// Empty if it is absent.
    pub fn list(&self, key: &str) -> &[Self] {
        if let Some(Self::List(items)) = self.find(key) { items } else { &[] }
    }

    /// Empty if it is absent.
    pub fn integers(&self, key: &str) -> Vec<i64> {
        self.convert(key, |value| value, |value| value as i64)
    }

    /// Empty if it is absent.
    pub fn floats(&self, key: &str) -> Vec<f32> {
        self.convert(key, |value| value as f32, |value| value as f32)
    }

    fn convert<T>(&self, key: &str, integer: impl Fn(i64) -> T, number: impl Fn(f64) -> T) -> Vec<T> {
        let one = |item: &Self| match *item {
            Self::Integer(value) => integer(value),
            Self::Number(value) => number(value),
            _ => number(f64::NAN),
        };
        match self.find(key) {
            Some(Self::Packed(packed)) => packed.decode(&integer, &number),
            _ => self.list(key).iter().map(one).collect(),
        }
    }
}

impl Packed<'_> {
    fn decode<T>(self, integer: impl Fn(i64) -> T, number: impl Fn(f64) -> T) -> Vec<T> {
        fn each<const N: usize, T>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|&chunk| decode(chunk)).collect()
        }
        match self.marker {
            b'i' => each(self.bytes, |bytes| integer(i8::from_be_bytes(bytes).into())),
            b'U' => each(self.bytes, |bytes| integer(u8::from_be_bytes(bytes).into())),
            b'I' => each(self.bytes, |bytes| integer(i16::from_be_bytes(bytes).into())),
            b'l' => each(self.bytes, |bytes| integer(i32::from_be_bytes(bytes).into())),
            b'L' => each(self.bytes, |bytes| integer(i64::from_be_bytes(bytes))),
            b'd' => each(self.bytes, |bytes| number(f32::from_be_bytes(bytes).into())),
            _ => each(self.bytes, |bytes| number(f64::from_be_bytes(bytes))),
        }
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    /// Those of the objects that are still open, so that each is allocated once.
    fields: Vec<(&'a [u8], Document<'a>)>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| damaged("the file ends early"))
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn packed(&mut self, marker: u8, count: usize) -> Result<Packed<'a>> {
        let size: usize = match marker {
            b'i' | b'U' => 1,
            b'I' => 2,
            b'l' | b'd' => 4,
            b'L' | b'D' => 8,
            _ => return Err(damaged(format!("byte {marker:#04x} starts no UBJSON value"))),
        };
        Ok(Packed { marker, bytes: self.take(size.saturating_mul(count))? })
    }

    #[inline(always)]
    fn length(&mut self) -> Result<usize> {
        // XGBoost writes every length in eight bytes.
        if let Some((&[b'L', ref digits @ ..], rest)) = self.rest.split_first_chunk::<9>() {
            self.rest = rest;
            return Ok(u64::from_be_bytes(*digits) as usize);
        }
        let marker = self.take(1)?[0];
        let digits = self.packed(marker, 1)?.bytes;
        Ok(digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)))
    }

    fn text(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    fn value(&mut self, nesting: usize) -> Result<Document<'a>> {
        require!(nesting <= MAX_NESTING, Damaged, "it nests over {MAX_NESTING} levels deep");
        Ok(match self.take(1)?[0] {
            b'{' => {
                let first = self.fields.len();
                while !self.skip(b'}') {
                    let field = (self.text()?, self.value(nesting + 1)?);
                    self.fields.push(field);
                }
                Document::Object(self.fields.drain(first..).collect())
            }
            b'[' => self.list(nesting)?,
            b'S' => Document::Text(str::from_utf8(self.text()?).map_err(|_| damaged("a name is not UTF-8"))?),
            b'Z' => Document::Null,
            marker @ (b'T' | b'F') => Document::Integer((marker == b'T').into()),
            marker => self.packed(marker, 1)?.decode(Document::Integer, Document::Number).remove(0),
        })
    }

    fn list(&mut self, nesting: usize) -> Result<Document<'a>> {
        let marker = if self.skip(b'$') { Some(self.take(1)?[0]) } else { None };
        let count = if self.skip(b'#') { Some(self.length()?) } else { None };
        if let Some(marker) = marker {
            return self
                .packed(marker, count.ok_or_else(|| damaged("a typed list has no length"))?)
                .map(Document::Packed);
        }
        let mut items = Vec::new();
        while count.map_or_else(|| !self.skip(b']'), |count| items.len() < count) {
            items.push(self.value(nesting + 1)?);
        }
        Ok(Document::List(items))
    }
}

/// Parses JSON in which XGBoost may have written `NaN` and `Infinity`, which the standard lacks.
pub fn parse_json(bytes: &[u8]) -> Result<serde_json::Value> {
    let mut standard = Cow::Borrowed(bytes);
    let (mut in_text, mut at) = (false, 0);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => in_text = !in_text,
            b'\\' => at += 1,
            // XGBoost writes NaN only as the unused threshold of a categorical split.
            b'N' if !in_text && bytes[at..].starts_with(b"NaN") => {
                standard.to_mut()[at..at + 3].copy_from_slice(b"[ ]")
            }
            b'I' if !in_text && bytes[at..].starts_with(b"Infinity") => {
                standard.to_mut()[at..at + 8].copy_from_slice(b"1.00e300")
            }
            _ => {}
        }
        at += 1;
    }
    serde_json::from_slice(&standard).map_err(|error| damaged(error.to_string()))
}
