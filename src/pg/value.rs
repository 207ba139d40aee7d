//! SQL values, their types, and their images as bytes.

use super::ports;
use super::text::{from_server, from_server_bytes, to_server};
use crate::aggregate::codec;
use crate::syntax::quote_ident;
use pgrx::pg_sys::{self, Datum, Oid};

const _: () = assert!(cfg!(target_endian = "little"), "an image is the first bytes of a datum");

/// A datum or NULL. Its type is known from where it stands.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub(super) bits: usize,
    pub(super) null: bool,
}

impl Value {
    pub const NULL: Self = Self { bits: 0, null: true };

    #[inline]
    pub(super) fn new(datum: Datum, null: bool) -> Self {
        Self { bits: datum.value(), null }
    }

    #[inline]
    pub(super) fn of(datum: impl Into<Datum>) -> Self {
        Self::new(datum.into(), false)
    }

    #[inline]
    pub(super) fn datum(self) -> Datum {
        Datum::from(self.bits)
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.null
    }

    #[inline]
    pub fn present(self) -> Option<Self> {
        (!self.null).then_some(self)
    }

    #[inline]
    pub fn is_true(self) -> bool {
        !self.null && self.bits as u8 != 0
    }

    /// Of a `bigint` or a timestamp.
    pub fn int(self) -> i64 {
        self.bits as i64
    }

    pub fn oid(self) -> Oid {
        Oid::from_u32(self.bits as u32)
    }

    /// Of a non-null `text`.
    pub fn text(self) -> String {
        from_server_bytes(Type::TEXT.image(&self))
    }

    pub fn bytea(bytes: &[u8]) -> Self {
        Type::BYTEA.value(bytes)
    }

    /// The elements of a non-null array.
    pub fn elements(self) -> Vec<Value> {
        let (mut datums, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        let (mut length, mut by_value, mut align) = (0, false, 0);
        // SAFETY: the value is an array, and its parts are read as `deconstruct_array` counted them.
        unsafe {
            let array = pg_sys::pg_detoast_datum(self.datum().cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let element = (*array).elemtype;
            pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut align);
            pg_sys::deconstruct_array(
                array,
                element,
                length.into(),
                by_value,
                align,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            (0..count as usize).map(|at| Value::new(*datums.add(at), *nulls.add(at))).collect()
        }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::of(value)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::of(value)
    }
}

impl From<Oid> for Value {
    fn from(value: Oid) -> Self {
        Self::of(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        if text.is_ascii() {
            return Type::TEXT.value(text.as_bytes());
        }
        // SAFETY: `to_server` returns a terminated string.
        Self::of(unsafe { pg_sys::cstring_to_text(to_server(text)) })
    }
}

impl From<&[Oid]> for Value {
    fn from(oids: &[Oid]) -> Self {
        let mut datums: Vec<Datum> = oids.iter().map(|&oid| oid.into()).collect();
        // SAFETY: the arguments describe `datums` as the OIDs that they are.
        Self::of(unsafe {
            pg_sys::construct_array(datums.as_mut_ptr(), datums.len() as i32, pg_sys::OIDOID, 4, true, b'i' as _)
        })
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub oid: Oid,
    pub typmod: i32,
    pub collation: Oid,
    pub(super) length: i16,
    pub(super) by_value: bool,
}

impl Type {
    pub const BOOL: Self = Self::builtin(pg_sys::BOOLOID, 1);
    pub const INT8: Self = Self::builtin(pg_sys::INT8OID, 8);
    pub const DATE: Self = Self::builtin(pg_sys::DATEOID, 4);
    pub const OID: Self = Self::builtin(pg_sys::OIDOID, 4);
    pub const TIMESTAMPTZ: Self = Self::builtin(pg_sys::TIMESTAMPTZOID, 8);
    pub const BYTEA: Self = Self::builtin(pg_sys::BYTEAOID, -1);
    pub const JSONB: Self = Self::builtin(pg_sys::JSONBOID, -1);
    pub const TEXT: Self = Self { collation: pg_sys::DEFAULT_COLLATION_OID, ..Self::builtin(pg_sys::TEXTOID, -1) };

    const fn builtin(oid: Oid, length: i16) -> Self {
        Self { oid, typmod: -1, collation: Oid::INVALID, length, by_value: length > 0 }
    }

    pub(super) fn new(oid: Oid, typmod: i32, collation: Oid) -> Self {
        let (mut length, mut by_value) = (0, false);
        // SAFETY: only writes the two results.
        unsafe { pg_sys::get_typlenbyval(oid, &mut length, &mut by_value) };
        Self { oid, typmod, collation, length, by_value }
    }

    pub(super) fn of(attribute: &pg_sys::FormData_pg_attribute) -> Self {
        Self {
            oid: attribute.atttypid,
            typmod: attribute.atttypmod,
            collation: attribute.attcollation,
            length: attribute.attlen,
            by_value: attribute.attbyval,
        }
    }

    pub fn collated(self, collation: Oid) -> Self {
        Self { collation, ..self }
    }

    pub fn without_modifier(self) -> Self {
        Self { typmod: -1, ..self }
    }

    /// Whether a table column can have this type.
    pub fn is_storable(self) -> bool {
        // SAFETY: a catalog lookup by OID.
        unsafe { pg_sys::get_typtype(self.oid) as u8 != pg_sys::TYPTYPE_PSEUDO }
    }

    /// The qualified name, without modifier or collation.
    pub fn name(self) -> String {
        self.format(-1)
    }

    pub fn name_with_modifier(self) -> String {
        self.format(self.typmod)
    }

    fn format(self, typmod: i32) -> String {
        let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
        // SAFETY: returns a terminated string.
        unsafe { from_server(pg_sys::format_type_extended(self.oid, typmod, flags as u16)) }
    }

    /// ` COLLATE name`, or nothing.
    pub fn collate_clause(self) -> String {
        if self.collation == Oid::INVALID {
            return String::new();
        }
        let (schema, name) = super::catalog::collation_name(self.collation);
        format!(" COLLATE {}.{}", quote_ident(&schema), quote_ident(&name))
    }

    /// As a column definition spells it.
    pub fn sql(self) -> String {
        self.name_with_modifier() + &self.collate_clause()
    }

    /// The value's bytes, detoasted and without a length word. The value must not be NULL.
    #[inline]
    pub fn image<'a>(&self, value: &'a Value) -> &'a [u8] {
        debug_assert!(!value.null);
        // SAFETY: the value has this type, which says where its bytes are and how many.
        unsafe {
            if self.by_value {
                return std::slice::from_raw_parts((&raw const value.bits).cast(), self.length as usize);
            }
            let pointer = value.datum().cast_mut_ptr::<u8>();
            match self.length {
                -1 => varlena_payload(pointer),
                -2 => std::ffi::CStr::from_ptr(pointer.cast()).to_bytes_with_nul(),
                length => std::slice::from_raw_parts(pointer, length as usize),
            }
        }
    }

    /// The value that has this image, in the current memory context.
    #[inline]
    pub fn value(&self, image: &[u8]) -> Value {
        assert!(self.length < 0 || image.len() == self.length as usize, "an image has the wrong length");
        if self.by_value {
            return Value::of(sign_extended(image));
        }
        let header = if self.length == -1 { pg_sys::VARHDRSZ } else { 0 };
        // SAFETY: the allocation has room for the header and the image.
        unsafe {
            let pointer = pg_sys::palloc(header + image.len()).cast::<u8>();
            pointer.add(header).copy_from_nonoverlapping(image.as_ptr(), image.len());
            if header > 0 {
                pgrx::set_varsize_4b(pointer.cast(), (header + image.len()) as i32);
            }
            Value::of(pointer)
        }
    }

    /// Of a non-null integer of any width.
    #[inline]
    pub fn integer(&self, value: Value) -> i64 {
        let unused = 64 - 8 * self.length as u32;
        (value.int() << unused) >> unused
    }

    /// A copy in the current memory context.
    pub fn copy(&self, value: Value) -> Value {
        if value.null || self.by_value { value } else { self.value(self.image(&value)) }
    }

    #[inline]
    pub fn same_image(&self, a: Value, b: Value) -> bool {
        if a.null || b.null {
            return a.null == b.null;
        }
        if self.by_value { self.integer(a) == self.integer(b) } else { self.image(&a) == self.image(&b) }
    }

    /// Like `same_image`, but fetches nothing: it may take equal values for different ones.
    #[inline]
    pub fn surely_same(&self, a: Value, b: Value) -> bool {
        if a.null || b.null || self.length != -1 {
            return self.same_image(a, b);
        }
        // SAFETY: both are varlenas, whose header gives their stored size.
        let stored = |value: Value| unsafe {
            let pointer = value.datum().cast_mut_ptr::<pg_sys::varlena>();
            std::slice::from_raw_parts(pointer.cast::<u8>(), pgrx::varsize_any(pointer))
        };
        stored(a) == stored(b)
    }

    /// Appends the value, NULL or not, so that `take` can read it back.
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>, value: Value) {
        out.push(u8::from(!value.null));
        match (value.null, self.length > 0) {
            (true, _) => {}
            // A length that the compiler knows is copied without a call.
            (false, true) => match self.image(&value) {
                image @ [_, _, _, _] => out.extend_from_slice(&image[..4]),
                image @ [_, _, _, _, _, _, _, _] => out.extend_from_slice(&image[..8]),
                image => out.extend_from_slice(image),
            },
            (false, false) => codec::put_bytes(out, self.image(&value)),
        }
    }

    #[inline]
    pub fn take(&self, input: &mut &[u8]) -> Value {
        let image = match input.split_off_first() {
            Some(0) => return Value::NULL,
            _ if self.length > 0 => input.split_off(..self.length as usize),
            _ => codec::take_bytes(input),
        };
        self.value(image.expect("a value is cut short"))
    }

    /// The value as the client would see it.
    pub fn display(&self, value: Value) -> String {
        if value.null {
            return "NULL".into();
        }
        let (mut output, mut varlena) = (Oid::INVALID, false);
        // SAFETY: the type's own output function gets a value of the type.
        unsafe {
            pg_sys::getTypeOutputInfo(self.oid, &mut output, &mut varlena);
            from_server(pg_sys::OidOutputFunctionCall(output, value.datum()))
        }
    }

    /// Runs the type's input function.
    pub(super) fn input(oid: Oid, text: &str) -> Value {
        let (mut input, mut parameter) = (Oid::INVALID, Oid::INVALID);
        // SAFETY: the type's own input function gets a terminated string.
        unsafe {
            pg_sys::getTypeInputInfo(oid, &mut input, &mut parameter);
            Value::of(pg_sys::OidInputFunctionCall(input, to_server(text), parameter, -1))
        }
    }
}

#[inline]
fn sign_extended(image: &[u8]) -> i64 {
    match *image {
        [a] => i64::from(a as i8),
        [a, b] => i64::from(i16::from_le_bytes([a, b])),
        [a, b, c, d] => i64::from(i32::from_le_bytes([a, b, c, d])),
        _ => i64::from_le_bytes(image.try_into().expect("a datum has 1, 2, 4 or 8 bytes")),
    }
}

#[inline]
unsafe fn varlena_payload<'a>(pointer: *mut u8) -> &'a [u8] {
    // SAFETY: the caller passes a varlena; its first byte says whether it is toasted or compressed.
    unsafe {
        let packed = *pointer == 0x01 || *pointer & 0x03 == 0x02;
        let plain = if packed { pg_sys::pg_detoast_datum_packed(pointer.cast()) } else { pointer.cast() };
        pgrx::varlena_to_byte_slice(plain)
    }
}

/// Appends a row of values.
#[inline]
pub fn put_row(out: &mut Vec<u8>, types: &[Type], row: impl IntoIterator<Item = Value>) {
    for (ty, value) in types.iter().zip(row) {
        ty.put(out, value);
    }
}

/// Reads back what `put_row` wrote.
#[inline]
pub fn take_row<'a>(mut input: &'a [u8], types: &'a [Type]) -> impl Iterator<Item = Value> + 'a {
    types.iter().map(move |ty| ty.take(&mut input))
}

/// A hash that is the same in every process and release.
pub fn stable_hash(bytes: &[u8]) -> i64 {
    // SAFETY: reads `bytes.len()` bytes.
    unsafe { ports::hash_bytes_extended(bytes.as_ptr(), bytes.len() as i32, 0) as i64 }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }

    /// As `CREATE TABLE` spells it.
    pub fn sql(&self) -> String {
        format!("{} {}", quote_ident(&self.name), self.ty.sql())
    }
}
