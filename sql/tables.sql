-- A table's rules are one check constraint, which calls this with the ruled columns and then the functions of WITH.
CREATE FUNCTION asql.check_rules(source oid, rules text, VARIADIC "any") RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_check_rules';

CREATE FUNCTION asql.rules_status(source regclass) RETURNS TABLE (rules text, definition text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_rules_status';

CREATE VIEW asql.rules AS
SELECT t.source::text AS source, s.rules, s.definition
FROM (SELECT DISTINCT c.conrelid::regclass AS source
      FROM pg_depend d JOIN pg_constraint c ON c.oid = d.objid
      WHERE d.classid = 'pg_constraint'::regclass AND d.refclassid = 'pg_proc'::regclass
        AND d.refobjid = 'asql.check_rules'::regproc
        AND (has_any_column_privilege(c.conrelid, 'SELECT, INSERT, UPDATE') OR pg_has_role('pg_monitor', 'USAGE'))) t,
     asql.rules_status(t.source) s;

CREATE FUNCTION asql.try_add(target regclass, "row" jsonb) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_try_add';

-- Unlike anyelement, anycompatible takes a quoted literal or an untyped parameter, as text.
CREATE FUNCTION asql.try_set(target regclass, id anycompatible, "row" jsonb) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_try_set';

CREATE FUNCTION asql.try_update(target regclass, id anycompatible, fields jsonb) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_try_update';

-- A migration is a view that calls this. The renames are pairs of a new key and an old one.
CREATE FUNCTION asql.migrate(document jsonb, renames text[], defaults jsonb) RETURNS jsonb
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_migrate';

CREATE FUNCTION asql.migration_status(migration regclass) RETURNS TABLE (source text, document text, definition text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_migration_status';

CREATE VIEW asql.migrations AS
SELECT l.objoid::regclass::text AS migration, s.source, s.document, s.definition
FROM pg_seclabel l, asql.migration_status(l.objoid) s
WHERE l.provider = 'asql' AND l.classoid = 'pg_class'::regclass AND l.label = 'migration'
  AND (has_any_column_privilege(l.objoid, 'SELECT') OR pg_has_role('pg_monitor', 'USAGE'));

GRANT SELECT ON asql.rules, asql.migrations TO PUBLIC;
