//! Tests that run inside a backend, for what SQL alone cannot see.

#[pgrx::pg_schema]
mod tests {
    use crate::pg::equality::Equality;
    use crate::pg::error::{Code, attempt};
    use crate::pg::parse::Parsed;
    use crate::pg::value::{Type, Value, stable_hash};
    use crate::pg::{expr::Kind, spi};
    use pgrx::pg_test;

    /// The type and value of a literal.
    fn constant(sql: &str) -> (Type, Value) {
        let output = Parsed::one(&format!("SELECT {sql}")).analyse().outputs()[0];
        let Kind::Constant(value) = output.kind() else { panic!("{sql} is not a literal") };
        (output.ty(), value)
    }

    #[pg_test]
    fn values_come_back_from_their_images() {
        let long = format!("'{}'::text", "é".repeat(10_000));
        for sql in [
            "true",
            "'-2'::int2",
            "'-2'::int4",
            "'-2'::int8",
            "'1.50'::numeric",
            "'{1,NULL}'::int[]",
            "'1 day'::interval",
            "NULL::int",
            &long,
        ] {
            let ((ty, value), mut bytes) = (constant(sql), Vec::new());
            ty.put(&mut bytes, value);
            let mut rest = &bytes[..];
            assert_eq!(ty.display(ty.take(&mut rest)), ty.display(value), "{sql}");
            assert!(rest.is_empty(), "{sql}");
        }
    }

    #[pg_test]
    fn equal_values_hash_alike_whatever_their_images() {
        for (a, b) in [
            ("'1.0'::numeric", "'1.00'::numeric"),
            ("'0'::float8", "'-0'::float8"),
            ("'1 day'::interval", "'24 hours'::interval"),
        ] {
            let ((ty, a), (_, b)) = (constant(a), constant(b));
            let equality = Equality::of(ty);
            assert!(equality.equal(a, b) && !ty.same_image(a, b));
            assert_eq!(equality.hash(a), equality.hash(b));
        }
    }

    /// Stored rows and indexes hold these.
    #[pg_test]
    fn hashes_are_those_that_stored_data_holds() {
        assert_eq!(stable_hash(b"asql"), -8931901045307219497);
        assert_eq!(spi::texts("SELECT asql.group_hash(-7)", &[]), ["-7"]);
        assert_eq!(spi::texts("SELECT asql.group_hash(7, 3)", &[]), ["6018027440424182934"]);
    }

    #[pg_test]
    fn an_error_keeps_its_detail_and_its_writes_are_undone() {
        spi::execute("CREATE TABLE t (a int PRIMARY KEY)");
        let error = attempt(|| spi::execute("INSERT INTO t VALUES (1); INSERT INTO t VALUES (1)")).unwrap_err();
        assert!(error.is(Code::ERRCODE_UNIQUE_VIOLATION));
        assert_eq!(error.detail(), "Key (a)=(1) already exists.");
        assert_eq!(spi::texts("SELECT count(*) FROM t", &[]), ["0"]);
    }

    #[pg_test]
    fn a_thing_shows_its_transactions_own_writes() {
        spi::execute("CREATE TABLE lines (orderno int, qty int); INSERT INTO lines VALUES (1, 2)");
        spi::execute("CREATE THING totals KEY orderno AS SELECT orderno, sum(qty) FROM lines GROUP BY 1");
        spi::execute("INSERT INTO lines VALUES (1, 3), (2, 4)");
        assert_eq!(spi::texts("SELECT totals::text FROM totals ORDER BY orderno", &[]), ["(1,5)", "(2,4)"]);
    }
}
