//! A column's values as rules see them.

use crate::pg::builtin;
use crate::pg::text::from_server_bytes;
use crate::pg::value::{Type, Value};
use crate::rules::{Bound, Length, Sort, Subject};
use pgrx::pg_sys;
use std::borrow::Cow;
use std::cmp::Ordering;

/// Reads the values of one type. It lives in the memory context that is current when it is made.
pub struct Reader {
    pub sort: Sort,
    /// The type itself, or that under a domain.
    base: Type,
    /// Text needs no conversion to be taken as UTF-8.
    is_utf8: bool,
    /// The bounds that are compared as `numeric`, by how they were written.
    exact_bounds: Vec<(String, Value)>,
}

impl Reader {
    pub fn new<'a>(ty: Type, bounds: impl IntoIterator<Item = &'a Bound>) -> Self {
        use pg_sys::pg_enc::{PG_SQL_ASCII, PG_UTF8};
        // SAFETY: catalog lookups by OID, which write only their results.
        let (base, sort, encoding) = unsafe {
            let (oid, mut category, mut preferred) = (pg_sys::getBaseType(ty.oid), 0, false);
            pg_sys::get_type_category_preferred(oid, &mut category, &mut preferred);
            let is_string = category as u8 == pg_sys::TYPCATEGORY_STRING;
            let sort = match oid {
                pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => Sort::Integer,
                pg_sys::FLOAT4OID | pg_sys::FLOAT8OID | pg_sys::NUMERICOID => Sort::Fraction,
                pg_sys::BPCHAROID => Sort::Text,
                _ if is_string && pg_sys::IsBinaryCoercible(oid, pg_sys::TEXTOID) => Sort::Text,
                _ if pg_sys::type_is_enum(oid) => Sort::Enum,
                _ if pg_sys::get_element_type(oid) != pg_sys::Oid::INVALID => Sort::Array,
                _ => Sort::Other,
            };
            (Type { oid, ..ty }, sort, pg_sys::GetDatabaseEncoding())
        };
        let needs_exact =
            |bound: &&Bound| base.oid == pg_sys::NUMERICOID || sort == Sort::Integer && bound.whole.is_none();
        let exact = |bound: &Bound| (bound.written.clone(), builtin::numeric(&bound.written));
        Self {
            sort,
            base,
            is_utf8: [PG_UTF8 as i32, PG_SQL_ASCII as i32].contains(&encoding),
            exact_bounds: bounds.into_iter().filter(needs_exact).map(exact).collect(),
        }
    }

    pub fn is_jsonb(&self) -> bool {
        self.base.oid == pg_sys::JSONBOID
    }

    /// Of a non-null value of the type.
    #[inline]
    pub fn read(&self, value: Value) -> Reading<'_> {
        Reading { reader: self, value }
    }
}

pub struct Reading<'a> {
    reader: &'a Reader,
    value: Value,
}

impl Reading<'_> {
    fn compare_exactly(&self, number: Value, bound: &Bound) -> Option<Ordering> {
        let (_, limit) = self.reader.exact_bounds.iter().find(|(written, _)| *written == bound.written)?;
        // SAFETY: both are numerics.
        unsafe {
            let number = pg_sys::pg_detoast_datum(number.datum().cast_mut_ptr());
            let args = [Some(number.into()), Some(limit.datum())];
            let order = pgrx::direct_function_call::<i32>(pg_sys::numeric_cmp, &args)?;
            (!pg_sys::numeric_is_nan(number.cast())).then(|| order.cmp(&0))
        }
    }
}

impl Subject for Reading<'_> {
    #[inline]
    fn text(&self) -> Cow<'_, str> {
        let Reader { sort, base, is_utf8, .. } = self.reader;
        if *sort != Sort::Text {
            return base.display(self.value).into();
        }
        let mut bytes = base.image(&self.value);
        while let (pg_sys::BPCHAROID, [unpadded @ .., b' ']) = (base.oid, bytes) {
            bytes = unpadded;
        }
        match std::str::from_utf8(bytes) {
            Ok(text) if *is_utf8 || text.is_ascii() => text.into(),
            _ if *is_utf8 => String::from_utf8_lossy(bytes),
            _ => from_server_bytes(bytes).into(),
        }
    }

    fn length(&self) -> Length {
        if self.reader.sort != Sort::Array {
            return Length::Characters(self.text().chars().count());
        }
        // SAFETY: the value is an array, whose dimensions follow its header.
        unsafe {
            let array = pg_sys::pg_detoast_datum(self.value.datum().cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            Length::Items(pg_sys::ArrayGetNItems((*array).ndim, array.add(1).cast()) as usize)
        }
    }

    #[inline]
    fn compare(&self, bound: &Bound) -> Option<Ordering> {
        let (base, value) = (&self.reader.base, self.value);
        match (base.oid, bound.whole) {
            (pg_sys::NUMERICOID, _) => self.compare_exactly(value, bound),
            // The nearest `real` to 0.1 must meet MAX 0.1.
            (pg_sys::FLOAT4OID, _) => builtin::to_float(base, value).partial_cmp(&bound.single.into()),
            (pg_sys::FLOAT8OID, _) => builtin::to_float(base, value).partial_cmp(&bound.double),
            (_, Some(whole)) => Some(base.integer(value).cmp(&whole)),
            (_, None) => self.compare_exactly(builtin::numeric_from_integer(base.integer(value).into()), bound),
        }
    }
}
