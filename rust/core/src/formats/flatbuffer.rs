//! Checked reads of FlatBuffers tables, by field number.

use std::cell::Cell;

use crate::Result;
use crate::error::damaged;

/// Tables may share their contents, so a small file could describe endless ones. Reading stops at
/// this multiple of the file's size.
const READS_PER_BYTE: usize = 16;

pub struct Buffer<'a> {
    bytes: &'a [u8],
    allowance: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    buffer: &'a Buffer<'a>,
    at: usize,
}

/// A number stored in little-endian order.
pub trait Scalar: Sized {
    fn decode(bytes: &[u8]) -> Self;
}

macro_rules! scalars {
    ($($kind:ty),*) => {$(
        impl Scalar for $kind {
            fn decode(bytes: &[u8]) -> Self {
                Self::from_le_bytes(*bytes.first_chunk().expect("callers pass a whole number"))
            }
        }
    )*};
}
scalars!(u8, u16, i32, u32, u64, f32, f64);

pub fn decode_all<T: Scalar>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(T::decode).collect()
}

/// Takes a 32-bit number from the front of `bytes`.
pub fn take_size(bytes: &mut &[u8]) -> Result<usize> {
    Ok(u32::decode(bytes.split_off(..4).ok_or_else(|| damaged("the file ends early"))?) as usize)
}

impl<'a> Buffer<'a> {
    /// Takes a buffer that is preceded by its size from the front of `bytes`.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self> {
        let size = take_size(bytes)?;
        let bytes = bytes.split_off(..size).ok_or_else(|| damaged("the file ends early"))?;
        Ok(Self { bytes, allowance: Cell::new(READS_PER_BYTE * size) })
    }

    pub fn root(&'a self) -> Result<Table<'a>> {
        Ok(Table { buffer: self, at: self.follow(0)? })
    }

    fn slice(&self, at: usize, length: usize) -> Result<&'a [u8]> {
        let left = self.allowance.get().checked_sub(length);
        let slice = self.bytes.get(at..).and_then(|rest| rest.get(..length));
        let (left, slice) =
            left.zip(slice).ok_or_else(|| damaged("an offset points outside the file or in a circle"))?;
        self.allowance.set(left);
        Ok(slice)
    }

    fn read<T: Scalar>(&self, at: usize) -> Result<T> {
        self.slice(at, size_of::<T>()).map(T::decode)
    }

    fn follow(&self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(self.read::<u32>(at)? as usize))
    }
}

impl<'a> Table<'a> {
    fn position(self, field: usize) -> Result<Option<usize>> {
        let directory = self.at.wrapping_add_signed(-(self.buffer.read::<i32>(self.at)? as isize));
        let entry = 4 + 2 * field;
        if entry >= self.buffer.read::<u16>(directory)?.into() {
            return Ok(None);
        }
        let offset = usize::from(self.buffer.read::<u16>(directory + entry)?);
        Ok((offset > 0).then_some(self.at + offset))
    }

    pub fn scalar<T: Scalar>(self, field: usize, default: T) -> Result<T> {
        self.position(field)?.map_or(Ok(default), |at| self.buffer.read(at))
    }

    pub fn table(self, field: usize) -> Result<Self> {
        let at = self.position(field)?.ok_or_else(|| damaged("a required part is missing"))?;
        Ok(Self { at: self.buffer.follow(at)?, ..self })
    }

    /// Where a vector's items start, and their bytes. An absent vector is empty.
    fn vector(self, field: usize, item_size: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.position(field)? else { return Ok((0, &[])) };
        let at = self.buffer.follow(at)?;
        let length = (self.buffer.read::<u32>(at)? as usize).saturating_mul(item_size);
        Ok((at + 4, self.buffer.slice(at + 4, length)?))
    }

    pub fn bytes(self, field: usize, item_size: usize) -> Result<&'a [u8]> {
        Ok(self.vector(field, item_size)?.1)
    }

    pub fn list<T: Scalar>(self, field: usize) -> Result<Vec<T>> {
        self.bytes(field, size_of::<T>()).map(decode_all)
    }

    pub fn text(self, field: usize) -> Result<&'a str> {
        str::from_utf8(self.bytes(field, 1)?).map_err(|_| damaged("a name is not UTF-8"))
    }

    pub fn tables(self, field: usize) -> Result<Vec<Self>> {
        let (start, offsets) = self.vector(field, 4)?;
        (start..start + offsets.len()).step_by(4).map(|at| Ok(Self { at: self.buffer.follow(at)?, ..self })).collect()
    }
}
