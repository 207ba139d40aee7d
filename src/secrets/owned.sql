-- name: deed
SELECT deed FROM asql.secret WHERE $1 = 'secret' AND name = $2
UNION ALL SELECT deed FROM asql.mailer WHERE $1 = 'mailer' AND name = $2
UNION ALL SELECT deed FROM asql.cron WHERE $1 = 'cron' AND name = $2

-- name: remove
WITH secret AS (DELETE FROM asql.secret WHERE deed = $1),
     mailer AS (DELETE FROM asql.mailer WHERE deed = $1)
DELETE FROM asql.cron WHERE deed = $1

-- name: cron_of
SELECT name FROM asql.cron WHERE deed = $1

-- name: any_secret
SELECT name FROM asql.secret LIMIT 1

-- name: sealed
SELECT sealed FROM asql.secret WHERE name = $1

-- name: save_secret
INSERT INTO asql.secret (name, deed, sealed) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed, updated_at = now()

-- name: mailer
SELECT settings::text FROM asql.mailer WHERE name = $1

-- name: mailers
SELECT name, settings::text FROM asql.mailer

-- name: save_mailer
INSERT INTO asql.mailer VALUES ($1, $2, $3::jsonb, $4)
ON CONFLICT (name) DO UPDATE SET settings = excluded.settings, definition = excluded.definition
