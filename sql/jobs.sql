-- The owner of a secret, a mailer or a cron is that of its deed: an empty view in asql_store, which the
-- row names. So PostgreSQL follows renamed roles, REASSIGN OWNED, DROP OWNED and dumps.
CREATE FUNCTION asql.owner_of(deed text) RETURNS oid STABLE
    RETURN (SELECT relowner FROM pg_class WHERE relname = deed::name AND relnamespace = 'asql_store'::regnamespace);

CREATE FUNCTION asql.is_mine(deed text) RETURNS boolean STABLE
    RETURN pg_has_role(coalesce(asql.owner_of(deed), 10), 'USAGE');

CREATE TABLE asql.secret (
    name       text PRIMARY KEY,
    deed       text NOT NULL,
    sealed     bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE asql.mailer (
    name       text PRIMARY KEY,
    deed       text NOT NULL,
    settings   jsonb NOT NULL,
    definition text NOT NULL
);

CREATE TABLE asql.cron (
    name        text PRIMARY KEY,
    deed        text NOT NULL,
    schedule    text NOT NULL,
    time_zone   text NOT NULL,
    action      jsonb NOT NULL,
    definition  text NOT NULL,
    paused      boolean NOT NULL DEFAULT false,
    next_run    timestamptz,
    last_run    timestamptz,
    last_result text
);

CREATE SEQUENCE asql.job_id;
CREATE SEQUENCE asql.lease;

CREATE TABLE asql.job (
    id         bigint PRIMARY KEY,
    -- A thing, a set, a queue, or asql.cron; and which of its actions, or which cron.
    source     regclass NOT NULL,
    act        text COLLATE "C" NOT NULL,
    -- By its initial: waiting, parked behind another job of its lane, running, dead, or a nudge: word that a key
    -- changed, or that the lane in its payload may be free.
    state      "char" NOT NULL,
    -- While it runs on a lease, the end of the lease.
    run_at     timestamptz NOT NULL,
    created_at timestamptz NOT NULL,
    tries      bigint NOT NULL,
    -- How many actions, each setting off the next, led to it.
    depth      bigint NOT NULL,
    lane       bigint,
    key_hash   bigint,
    key        text,
    -- Pushed with a key, and not tried yet.
    fresh      boolean NOT NULL,
    payload    jsonb,
    lease      bigint,
    last_error text
) WITH (
    autovacuum_vacuum_scale_factor = 0.02,
    -- A vacuum that finds few dead rows would skip the indexes. The last jobs of a burst lie at the table's end, and
    -- would then keep it from shrinking.
    vacuum_index_cleanup = on
);

CREATE INDEX job_due ON asql.job (state, source, act, run_at, id);
CREATE INDEX job_lane ON asql.job (source, lane, id) WHERE lane IS NOT NULL AND state <> 'd';
CREATE INDEX job_lane_running ON asql.job (source, lane) WHERE lane IS NOT NULL AND state = 'r';
CREATE INDEX job_failed ON asql.job (source, key_hash) WHERE last_error IS NOT NULL;
CREATE INDEX job_key ON asql.job (source, key_hash) WHERE key_hash IS NOT NULL AND act = '';
CREATE UNIQUE INDEX job_fresh ON asql.job (source, key_hash) WHERE fresh;
CREATE INDEX job_lease ON asql.job (lease) WHERE lease IS NOT NULL;

-- The latest finished jobs of each thing, set and cron.
CREATE TABLE asql.act_log (
    source regclass NOT NULL,
    cron   text COLLATE "C" NOT NULL,
    at     timestamptz NOT NULL,
    id     bigint NOT NULL,
    act    text NOT NULL,
    key    text,
    result text NOT NULL,
    tries  bigint NOT NULL,
    -- What SHADOW held back.
    would  jsonb,
    PRIMARY KEY (source, cron, at, id)
);

-- Jobs run only while this names the database. It is not dumped, and a clone has another OID, so a copy
-- starts held.
CREATE TABLE asql.home (database oid PRIMARY KEY);

-- Public, because a thing's owner restores the trigger on its history.
CREATE FUNCTION asql.local_only() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_local_only';

CREATE FUNCTION asql.is_replicating() RETURNS boolean
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_is_replicating';

DO $$
DECLARE
    dumped text[] := '{secret,mailer,cron,job,act_log}';
    name text;
BEGIN
    FOREACH name IN ARRAY dumped || '{job_id,lease}'::text[] LOOP
        PERFORM pg_extension_config_dump(format('asql.%I', name)::regclass, '');
    END LOOP;
    -- A publication of all tables takes these in too, and the subscriber would run the same jobs. The
    -- condition spares a session that only calls itself a replica, to load fixtures or a dump.
    FOREACH name IN ARRAY dumped || '{home,stripe,live_state,live_log}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER local_only BEFORE INSERT OR UPDATE OR DELETE ON asql.%1$I
                            FOR EACH ROW WHEN (asql.is_replicating()) EXECUTE FUNCTION asql.local_only();
                        ALTER TABLE asql.%1$I ENABLE REPLICA TRIGGER local_only', name);
    END LOOP;
END $$;

CREATE FUNCTION asql.hold() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_hold';

CREATE FUNCTION asql.resume() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_resume';

CREATE FUNCTION asql.is_held() RETURNS boolean
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'asql_is_held';

-- While an extension's script runs, the settings that tell a restore are hidden, so a hook does the
-- first asql.resume().

CREATE PROCEDURE asql.create_secret(name text, value text, if_exists text DEFAULT 'fail')
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_create_secret';

CREATE FUNCTION asql.queue_handler() RETURNS fdw_handler
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_queue_handler';
REVOKE ALL ON FUNCTION asql.queue_handler() FROM PUBLIC;

CREATE FOREIGN DATA WRAPPER asql_queue HANDLER asql.queue_handler;
CREATE SERVER asql_queue FOREIGN DATA WRAPPER asql_queue;
GRANT USAGE ON FOREIGN SERVER asql_queue TO PUBLIC;

CREATE FUNCTION asql.push(queue regclass, payload jsonb, delay interval DEFAULT NULL, key text DEFAULT NULL,
                          lane text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_push';

CREATE FUNCTION asql.claim(queue regclass, n integer DEFAULT 1)
    RETURNS TABLE (id bigint, payload jsonb, tries bigint, lease bigint)
    STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_claim';

CREATE FUNCTION asql.done(lease bigint) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_done';

CREATE FUNCTION asql.fail(lease bigint, why text DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_fail';

CREATE FUNCTION asql.extend(lease bigint) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_extend';

-- A SQL job's own transaction is the only one that has it as running.
CREATE FUNCTION asql.running_jobs() RETURNS SETOF bigint
    STABLE ROWS 4 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_running_jobs';

CREATE FUNCTION asql.job_state(id bigint, state "char", running bigint[]) RETURNS text IMMUTABLE
    RETURN CASE WHEN state = 'd' THEN 'dead' WHEN state = 'r' OR id = ANY (running) THEN 'running' ELSE 'waiting' END;

-- Every job and finished job, with whether the caller has rights on it.
CREATE VIEW asql.any_job AS
SELECT j.*, CASE WHEN j.source = 'asql.cron'::regclass THEN j.act END AS cron,
       CASE WHEN j.source = 'asql.cron'::regclass THEN j.act ELSE j.source::text END AS name,
       CASE WHEN j.source = 'asql.cron'::regclass
            THEN EXISTS (SELECT FROM asql.cron c WHERE c.name = j.act AND asql.is_mine(c.deed))
            ELSE has_table_privilege(j.source, 'SELECT') AND NOT row_security_active(j.source) END AS is_mine
FROM (SELECT id, source, act, asql.job_state(id, state, ARRAY(SELECT asql.running_jobs())) AS state, key, payload,
             tries, run_at, last_error, created_at AS at, NULL AS result, NULL::jsonb AS would
      FROM asql.job WHERE state IN ('w', 'p', 'r', 'd')
      UNION ALL
      SELECT id, source, act, 'done', key, NULL, tries, NULL, NULL, at, result, would FROM asql.act_log) j;

CREATE VIEW asql.jobs WITH (security_barrier) AS
SELECT id, name AS source, act, state, CASE WHEN is_mine THEN key END AS key,
       CASE WHEN is_mine THEN payload END AS payload, tries, run_at,
       CASE WHEN is_mine OR last_error IS NULL THEN last_error ELSE 'failed' END AS last_error
FROM asql.any_job
WHERE state <> 'done' AND (is_mine OR pg_has_role('pg_monitor', 'USAGE'));

CREATE VIEW asql.acts WITH (security_barrier) AS
SELECT at, id, name AS source, CASE WHEN is_mine THEN key END AS key, act,
       CASE WHEN NOT is_mine THEN state ELSE coalesce(result, state || coalesce(': ' || last_error, '')) END AS result,
       tries, CASE WHEN is_mine THEN would END AS would, source AS relation
FROM asql.any_job
WHERE act <> '' AND (is_mine OR pg_has_role('pg_monitor', 'USAGE'));

-- Those who read it ask for a range of one source. The planner takes that to be narrow, whatever its statistics say, so
-- a long queue slows no other object's row.
CREATE VIEW asql.job_summary AS
SELECT source, cron, count(*) FILTER (WHERE state = 'waiting') AS waiting,
       count(*) FILTER (WHERE state = 'running') AS running, count(*) FILTER (WHERE state = 'dead') AS dead,
       count(last_error) AS failed, min(run_at) FILTER (WHERE state = 'waiting' AND run_at <= now()) AS oldest_due,
       (max(ARRAY[lpad(id::text, 20), last_error]) FILTER (WHERE last_error IS NOT NULL AND is_mine))[2] AS last_error
FROM asql.any_job
WHERE state <> 'done'
GROUP BY source, cron;

CREATE FUNCTION asql.queue_status(queue regclass) RETURNS TABLE (state text, definition text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_queue_status';

CREATE VIEW asql.queues WITH (security_barrier) AS
SELECT l.objoid::regclass::text AS queue, coalesce(j.waiting, 0) AS waiting, coalesce(j.running, 0) AS running,
       coalesce(j.dead, 0) AS dead, j.oldest_due, s.state, coalesce(j.failed, 0) AS failed, j.last_error, s.definition
FROM pg_seclabel l CROSS JOIN asql.queue_status(l.objoid) s
     LEFT JOIN LATERAL (SELECT * FROM asql.job_summary WHERE source BETWEEN l.objoid AND l.objoid OFFSET 0) j ON true
WHERE l.provider = 'asql' AND l.classoid = 'pg_class'::regclass AND l.label LIKE 'queue %';

CREATE VIEW asql.crons WITH (security_barrier) AS
SELECT c.name AS cron, c.schedule, CASE WHEN NOT c.paused THEN c.next_run END AS next_run, c.last_run,
       CASE WHEN asql.is_mine(c.deed) THEN c.last_result END AS last_result,
       CASE WHEN c.paused THEN 'paused' WHEN asql.is_held() THEN 'held' ELSE 'active' END AS state, c.time_zone,
       pg_get_userbyid(asql.owner_of(c.deed))::text AS owner,
       (c.last_result LIKE 'failed%' IS TRUE)::integer::bigint AS failed,
       CASE WHEN asql.is_mine(c.deed) AND c.last_result LIKE 'failed%' THEN c.last_result END AS last_error,
       (SELECT j.oldest_due FROM asql.job_summary j WHERE j.source = 'asql.cron'::regclass AND j.cron = c.name),
       CASE WHEN asql.is_mine(c.deed) THEN c.definition END AS definition
FROM asql.cron c
WHERE asql.is_mine(c.deed) OR pg_has_role('pg_monitor', 'USAGE');

CREATE VIEW asql.secrets WITH (security_barrier) AS
SELECT name, pg_get_userbyid(asql.owner_of(deed))::text AS owner, created_at, updated_at
FROM asql.secret
WHERE asql.is_mine(deed) OR pg_has_role('pg_monitor', 'USAGE');

CREATE VIEW asql.mailers WITH (security_barrier) AS
SELECT name, pg_get_userbyid(asql.owner_of(deed))::text AS owner,
       settings ->> 'from' AS "from", settings #>> '{smtp,host}' AS host,
       (settings #>> '{smtp,port}')::integer AS port, lower(settings #>> '{smtp,security}') AS security, definition
FROM asql.mailer
WHERE asql.is_mine(deed) OR pg_has_role('pg_monitor', 'USAGE');

CREATE VIEW asql.things WITH (security_barrier) AS
SELECT l.objoid::regclass::text AS thing, s.state, asql.thing_size(l.objoid) AS rows, s.version, s.recomputes,
       s.full_recomputes, s.strategy, s.waiting_for, s.progress, coalesce(j.failed, 0) AS failed, j.last_error,
       j.oldest_due, s.definition
FROM pg_seclabel l CROSS JOIN asql.thing_status(l.objoid) s
     LEFT JOIN LATERAL (SELECT * FROM asql.job_summary WHERE source BETWEEN l.objoid AND l.objoid OFFSET 0) j ON true
WHERE l.provider = 'asql' AND l.classoid = 'pg_class'::regclass AND l.label LIKE 'thing %';

CREATE FUNCTION asql.cells_status(cells regclass)
    RETURNS TABLE (source text, key text, state text, bytes bigint, actions bigint, definition text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'asql_cells_status';

CREATE FUNCTION asql.cells_tally(cells regclass) RETURNS jsonb
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'asql_cells_tally';

-- The subquery stays one, so that a set is counted once, and only if the count is asked for.
CREATE VIEW asql.cells WITH (security_barrier) AS
SELECT l.objoid::regclass::text AS cells, s.source, s.key, s.state, (t.tally -> 'keys')::bigint AS keys,
       t.tally -> 'bits_on' AS bits_on, s.bytes, s.actions, coalesce(j.failed, 0) AS failed, j.last_error, j.oldest_due,
       s.definition
FROM pg_seclabel l CROSS JOIN asql.cells_status(l.objoid) s
     CROSS JOIN LATERAL (SELECT asql.cells_tally(l.objoid) AS tally OFFSET 0) t
     LEFT JOIN LATERAL (SELECT * FROM asql.job_summary WHERE source BETWEEN l.objoid AND l.objoid OFFSET 0) j ON true
WHERE l.provider = 'asql' AND l.classoid = 'pg_class'::regclass AND l.label LIKE 'cells %';

GRANT SELECT ON asql.things, asql.cells, asql.jobs, asql.acts, asql.queues, asql.crons, asql.secrets, asql.mailers
    TO PUBLIC;
