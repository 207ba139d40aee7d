-- A relation is live if it has the trigger asql_live, whose argument is its channel. These tables follow from
-- that trigger and hold OIDs and transaction ids, so they are not dumped.
CREATE TABLE asql.live_state (
    relation    oid PRIMARY KEY,
    -- When the keys last began to tell the whole story. A cursor is good for one epoch.
    epoch       bigint NOT NULL,
    fingerprint bigint NOT NULL,
    channel     text NOT NULL,
    key_columns oid[] NOT NULL,
    -- Itself and its partitions.
    tables      oid[] NOT NULL,
    -- The highest transaction whose keys have been pruned.
    pruned      bigint NOT NULL DEFAULT 0
);

-- Some of the keys that one transaction changed. It has no epoch: a commit may straddle the start of one.
CREATE TABLE asql.live_log (
    relation    oid NOT NULL,
    transaction bigint NOT NULL,
    -- The relation's, which says how to read the keys.
    fingerprint bigint NOT NULL,
    at          timestamptz NOT NULL,
    keys        bytea NOT NULL
);
CREATE INDEX live_log_order ON asql.live_log (relation, transaction);
ALTER TABLE asql.live_log REPLICA IDENTITY FULL;

-- Public, because creating a partition checks the right to run its parent's trigger functions.
CREATE FUNCTION asql.live() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_live';

CREATE FUNCTION asql.changes(relation regclass, since text DEFAULT NULL)
    RETURNS TABLE (cursor text, key jsonb, "row" jsonb)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_changes';

CREATE VIEW asql.lives WITH (security_barrier) AS
SELECT relation::regclass::text AS relation, channel,
       format('CREATE LIVE ON %s CHANNEL %L', relation::regclass, channel) AS definition
FROM asql.live_state
WHERE has_table_privilege(relation, 'SELECT') OR pg_has_role('pg_monitor', 'USAGE');
GRANT SELECT ON asql.lives TO PUBLIC;
