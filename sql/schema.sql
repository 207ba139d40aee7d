CREATE SCHEMA asql;
GRANT USAGE ON SCHEMA asql TO PUBLIC;

-- Each thing's query, rows and version belong to its owner, who needs the schema to dump them.
CREATE SCHEMA asql_store;
GRANT USAGE ON SCHEMA asql_store TO PUBLIC;

-- One row for each thing or set that has been built in this database. It holds OIDs, so it is not dumped.
CREATE TABLE asql.catalog (
    query_view  oid NOT NULL,
    thing       oid NOT NULL,
    into_table  oid,
    is_set      boolean NOT NULL,
    fingerprint bigint NOT NULL,
    sources     oid[] NOT NULL,
    tables      oid[] NOT NULL,
    watched     oid[] NOT NULL,
    uses_code   boolean NOT NULL,
    stale       text,
    clock       timestamptz NOT NULL,
    expires     timestamptz,
    -- The hashes of the groups that have stripes.
    hot         bytea NOT NULL
);
ALTER TABLE asql.catalog REPLICA IDENTITY FULL;

-- What commits have added to a hot group, apart from its stored row. A restore computes the thing again.
CREATE TABLE asql.stripe (
    query_view  bigint,
    group_hash  bigint,
    number      bigint,
    -- Of the last such commit.
    version     bigint NOT NULL,
    at          timestamptz NOT NULL,
    causes      bigint NOT NULL,
    differences bytea NOT NULL,
    PRIMARY KEY (query_view, group_hash, number)
) WITH (fillfactor = 50);

-- What commits changed while a thing was being computed without them. A crash ends that work too.
CREATE UNLOGGED TABLE asql.backlog (
    query_view oid NOT NULL,
    -- A source's number, or a negative one for what is not a source's row.
    part       bigint NOT NULL,
    number     bigint NOT NULL,
    bytes      bytea
);

-- Public, because creating a partition checks the right to run its parent's trigger functions. A
-- trigger that is not one of a thing's own does nothing.
CREATE FUNCTION asql.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_capture';

CREATE FUNCTION asql.guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_guard';

CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON asql.catalog
    FOR EACH ROW EXECUTE FUNCTION asql.guard();
ALTER TABLE asql.catalog ENABLE ALWAYS TRIGGER guard;

-- An INTO table's rows are found through an index on this.
CREATE FUNCTION asql.group_hash(VARIADIC "any") RETURNS bigint
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_group_hash';

CREATE FUNCTION asql.curdate() RETURNS date
    STABLE PARALLEL SAFE RETURN current_date;

CREATE FUNCTION asql.fdw_handler() RETURNS fdw_handler
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_fdw_handler';
REVOKE ALL ON FUNCTION asql.fdw_handler() FROM PUBLIC;

CREATE FOREIGN DATA WRAPPER asql HANDLER asql.fdw_handler;
CREATE SERVER asql FOREIGN DATA WRAPPER asql;
GRANT USAGE ON FOREIGN SERVER asql TO PUBLIC;

CREATE FUNCTION asql.run(statements text) RETURNS SETOF jsonb
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_run';

-- SHOW, VERIFY and EXPLAIN THING become calls of these. Each checks the caller's rights on the thing.
CREATE FUNCTION asql.thing_rows(thing regclass) RETURNS SETOF record
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_rows';

CREATE FUNCTION asql.thing_rows(thing regclass, key "any") RETURNS SETOF record
    STABLE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_rows';

CREATE FUNCTION asql.thing_rows_as_of(thing regclass, at timestamptz) RETURNS SETOF record
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_rows_as_of';

CREATE FUNCTION asql.thing_rows_as_of(thing regclass, at timestamptz, key "any") RETURNS SETOF record
    STABLE ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_rows_as_of';

CREATE FUNCTION asql.thing_history(thing regclass, key "any")
    RETURNS TABLE (at timestamptz, cause text, before jsonb, after jsonb)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_history';

CREATE FUNCTION asql.what_if(statements text[])
    RETURNS TABLE (thing text, key text, change text, before jsonb, after jsonb, act text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_what_if';

CREATE FUNCTION asql.what_if(statements text[], VARIADIC parameters "any")
    RETURNS TABLE (thing text, key text, change text, before jsonb, after jsonb, act text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_what_if';

-- Unlike a function, a procedure can wait without a snapshot.
CREATE PROCEDURE asql.wait_thing(thing regclass, since text DEFAULT NULL, timeout double precision DEFAULT NULL,
                                 INOUT cursor text DEFAULT NULL, INOUT changed boolean DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_wait_thing';

CREATE FUNCTION asql.thing_differences(thing regclass) RETURNS SETOF record
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_differences';

CREATE FUNCTION asql.thing_costs(thing regclass)
    RETURNS TABLE (source text, strategy text, cost text, missing_index text)
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_costs';

CREATE FUNCTION asql.thing_status(thing regclass)
    RETURNS TABLE (state text, version bigint, recomputes bigint, full_recomputes bigint,
                   strategy text, waiting_for text, progress text, definition text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_status';

CREATE FUNCTION asql.thing_size(thing regclass) RETURNS bigint
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_thing_size';
