-- name: save
INSERT INTO asql.cron (name, deed, schedule, time_zone, action, definition, next_run)
VALUES ($1, $2, $3, $4, $5::jsonb, $6, $7)
ON CONFLICT (name) DO UPDATE
SET (schedule, time_zone, action, definition) = ($3, $4, $5::jsonb, $6),
    next_run = CASE WHEN (cron.schedule, cron.time_zone) = ($3, $4) THEN cron.next_run ELSE $7 END

-- name: actions
SELECT name, action::text FROM asql.cron

-- name: lock
SELECT schedule, time_zone, paused FROM asql.cron WHERE name = $1 FOR UPDATE

-- name: due
SELECT name, schedule, time_zone FROM asql.cron WHERE NOT paused AND next_run <= clock_timestamp() FOR UPDATE SKIP LOCKED

-- name: plan
UPDATE asql.cron SET paused = $2, next_run = $3 WHERE name = $1

-- name: next
SELECT min(next_run) FROM asql.cron WHERE NOT paused

-- name: has_job
SELECT true FROM asql.job WHERE state IN ('w', 'r') AND source = 'asql.cron'::regclass AND act = $1 LIMIT 1
