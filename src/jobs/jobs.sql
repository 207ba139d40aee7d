-- name: channels
-- Each action that has waiting jobs, and when its first is due, by one index descent each.
WITH RECURSIVE channel AS (
    (SELECT source, act, run_at FROM asql.job WHERE state = 'w' ORDER BY source, act, run_at LIMIT 1)
    UNION ALL
    SELECT next.* FROM channel, LATERAL (
        SELECT source, act, run_at FROM asql.job
        WHERE state = 'w' AND (source, act) > (channel.source, channel.act)
        ORDER BY source, act, run_at LIMIT 1) next
)
SELECT source::oid, act, run_at FROM channel

-- name: due
-- Locks the next due jobs after ($5, $6), other than those of $4.
SELECT id, run_at, lane IS NOT NULL FROM asql.job
WHERE state = 'w' AND source = $1 AND act = $2 AND (run_at, id) > ($5, $6) AND run_at <= $7
  AND NOT id <@ $4::int8multirange
ORDER BY run_at, id LIMIT $3
FOR NO KEY UPDATE SKIP LOCKED

-- name: park
-- Which of these jobs must wait for their lane. They are parked, out of the way of the rest, and each row says whether
-- any was. The lock on the job ahead makes whoever ends that job see the parked one.
WITH judged AS MATERIALIZED (
    SELECT id, coalesce(
        (SELECT id FROM asql.job WHERE source = $1 AND lane = due.lane AND state <> 'd' AND id < due.id ORDER BY id LIMIT 1),
        (SELECT id FROM asql.job WHERE source = $1 AND lane = due.lane AND state = 'r' LIMIT 1)) AS ahead
    FROM asql.job due WHERE id = ANY ($2::bigint[])
), parked AS (
    UPDATE asql.job SET state = 'p' FROM judged
    WHERE job.id = judged.id AND judged.ahead IS NOT NULL AND (
        SELECT true FROM asql.job other
        WHERE other.id = judged.ahead AND (other.state = 'r' OR other.id < judged.id AND other.state <> 'd')
        FOR KEY SHARE SKIP LOCKED)
    RETURNING job.id
)
SELECT id, EXISTS (TABLE parked) FROM judged WHERE ahead IS NOT NULL

-- name: start
UPDATE asql.job
SET state = 'r', tries = tries + 1, fresh = false, run_at = clock_timestamp() + interval '1 minute',
    lease = CASE WHEN $2 THEN nextval('asql.lease') END
WHERE id = ANY (ARRAY(
    SELECT id FROM asql.job WHERE id = ANY ($1::bigint[]) AND state::text = 'w' AND run_at <= clock_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id, source::oid, act, tries, depth, created_at, key, payload::text, lease, lane, true

-- name: take
-- Starts and ends a job at once, for the transaction that runs it. A job in a lane is taken only with $2.
DELETE FROM asql.job
WHERE ctid = (SELECT ctid FROM asql.job WHERE id = $1 AND state::text = 'w' AND run_at <= clock_timestamp()
                AND (lane IS NULL OR $2)
              FOR UPDATE SKIP LOCKED)
RETURNING id, source::oid, act, tries + 1, depth, created_at, key, payload::text, lease, lane, true

-- name: lock
-- Waits for anyone who is parking a job behind these.
SELECT id, source::oid, act, tries, depth, created_at, key, NULL::text, lease, lane, state = 'r'
FROM asql.job WHERE id = ANY ($1::bigint[]) ORDER BY id FOR UPDATE

-- name: channel_of
SELECT source::oid, act FROM asql.job WHERE id = $1 AND state::text <> 'n'

-- name: leased
SELECT id, source::oid FROM asql.job WHERE lease = $1

-- name: leases
-- Whether each has run out.
SELECT run_at <= clock_timestamp() FROM asql.job WHERE state = 'r' AND source = $1

-- name: lapsed
SELECT id FROM asql.job WHERE state = 'r' AND source = $1 AND run_at <= clock_timestamp() FOR NO KEY UPDATE SKIP LOCKED

-- name: end_leases
UPDATE asql.job SET state = 'w', lease = NULL WHERE state = 'r' AND source = $1 AND lease IS NOT NULL

-- name: listing
SELECT id, asql.job_state(id, state, ARRAY(SELECT asql.running_jobs())), payload, tries, run_at, last_error
FROM asql.job WHERE state IN ('w', 'p', 'r', 'd') AND source = $1

-- name: listed
SELECT id, asql.job_state(id, state, ARRAY(SELECT asql.running_jobs())), payload, tries, run_at, last_error
FROM asql.job WHERE id = ANY ($2::bigint[]) AND state::text <> 'n' AND source::bigint = $1::bigint

-- name: abandoned
SELECT id FROM asql.job WHERE state = 'r' AND lease IS NULL

-- name: dead
SELECT id FROM asql.job WHERE state = 'd' AND source = $1

-- name: extend
UPDATE asql.job SET run_at = clock_timestamp() + interval '1 minute' WHERE id = $1

-- name: remove
DELETE FROM asql.job WHERE id = ANY ($1::bigint[])

-- name: end_lease
DELETE FROM asql.job WHERE lease = $1 RETURNING lane

-- name: log
WITH ended AS (
    SELECT * FROM json_to_recordset($1::json)
        AS ended(source oid, act text, id bigint, key text, result text, tries bigint, would jsonb)
), noted AS (
    UPDATE asql.cron SET last_run = now(), last_result = ended.result
    FROM ended WHERE ended.source = 'asql.cron'::regclass AND cron.name = ended.act
)
INSERT INTO asql.act_log
SELECT source, CASE WHEN source = 'asql.cron'::regclass THEN act ELSE '' END, clock_timestamp(), id, act, key, result, tries,
       would
FROM ended

-- name: prune_log
DELETE FROM asql.act_log WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM asql.act_log
    WHERE source = $1 AND cron = $2
      AND (at, id) <= (SELECT at, id FROM asql.act_log WHERE source = $1 AND cron = $2 ORDER BY at DESC, id DESC OFFSET 64 LIMIT 1)
    FOR UPDATE SKIP LOCKED))

-- name: reschedule
UPDATE asql.job
SET state = $2::"char", run_at = $3, tries = $4, last_error = $5, lease = NULL, fresh = false,
    created_at = CASE WHEN $5 IS NULL THEN clock_timestamp() ELSE created_at END
WHERE id = $1

-- name: unpark
-- Lets the first job of each lane go, if it is parked. It never waits: a lane whose first job someone
-- has locked comes back as false. With $3, even a first job that is not parked must be locked.
WITH first AS MATERIALIZED (
    SELECT job.id, job.act, each AS lane FROM unnest($2::bigint[]) each, LATERAL (
        SELECT id, act, state FROM asql.job WHERE source = $1 AND lane = each AND state <> 'd' ORDER BY id LIMIT 1) job
    WHERE job.state = 'p' OR $3
), locked AS MATERIALIZED (
    SELECT id FROM asql.job WHERE id = ANY (ARRAY(SELECT id FROM first)) AND state::text <> 'd' FOR NO KEY UPDATE SKIP LOCKED
), freed AS (
    UPDATE asql.job SET state = 'w' WHERE id = ANY (ARRAY(TABLE locked)) AND state::text = 'p'
)
SELECT DISTINCT lane, id = ANY (ARRAY(TABLE locked)), id, act FROM first

-- name: lane_nudges
DELETE FROM asql.job WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM asql.job WHERE state = 'n' AND key_hash IS NULL AND run_at <= clock_timestamp() FOR UPDATE SKIP LOCKED))
RETURNING source::oid, payload::bigint

-- name: any_nudge
SELECT min(run_at) FROM asql.job WHERE state = 'n'

-- name: pass_dead
-- A key's next change no longer retries a dead job once a later one has gone to the same place.
UPDATE asql.job SET key_hash = NULL
WHERE state = 'd' AND source = $1 AND key_hash IS NOT NULL AND lane = ANY ($2::bigint[])

-- name: nudge
WITH nudge AS (DELETE FROM asql.job WHERE state = 'n' AND key_hash IS NOT NULL RETURNING source, key_hash)
UPDATE asql.job SET state = 'w', run_at = clock_timestamp()
WHERE id = ANY (ARRAY(
    SELECT failed.id FROM (SELECT DISTINCT * FROM nudge) nudge, LATERAL (
        SELECT id FROM asql.job
        WHERE source = nudge.source AND key_hash = nudge.key_hash AND last_error IS NOT NULL AND state::text IN ('w', 'd')
          AND depth <= 100
        FOR NO KEY UPDATE SKIP LOCKED) failed))
RETURNING id

-- name: waiting_key
-- The lock keeps the job from running before this transaction has committed. One that cannot be locked
-- is running, or being cancelled.
WITH waiting AS MATERIALIZED (
    SELECT id FROM asql.job WHERE source = $1 AND key_hash = $2 AND act = '' AND state::text IN ('w', 'p') AND key = $3
)
SELECT (SELECT id FROM asql.job WHERE id = ANY (ARRAY(TABLE waiting)) AND state::text IN ('w', 'p')
        LIMIT 1 FOR SHARE SKIP LOCKED)
WHERE EXISTS (TABLE waiting)

-- name: push_keyed
-- Of two transactions that push a new key, the second waits for the first.
INSERT INTO asql.job (id, source, act, state, run_at, created_at, tries, depth, lane, key_hash, key, fresh, payload)
VALUES ($1, $2, '', 'w', $3, clock_timestamp(), 0, $4, $5, $6, $7, true, $8)
ON CONFLICT (source, key_hash) WHERE fresh DO NOTHING
RETURNING id

-- name: forget
WITH log AS (DELETE FROM asql.act_log WHERE source = $1 AND ($2 IS NULL OR cron = $2))
DELETE FROM asql.job WHERE state IN ('w', 'p', 'r', 'd', 'n') AND source = $1 AND ($2 IS NULL OR act = $2)

-- name: cron
SELECT asql.owner_of(deed), action::text FROM asql.cron WHERE name = $1

-- name: any_work
SELECT EXISTS (SELECT FROM asql.job WHERE state IN ('w', 'r', 'n')) OR EXISTS (SELECT FROM asql.cron)

-- name: is_home
SELECT true FROM asql.home WHERE database = $1

-- name: leave_home
DELETE FROM asql.home

-- name: come_home
INSERT INTO asql.home VALUES ($1) ON CONFLICT DO NOTHING
