-- name: role_setting
-- The setting for this database comes before the one for all.
SELECT substr(entry, length($2) + 2)
FROM pg_db_role_setting, unnest(setconfig) entry
WHERE setrole = $1 AND setdatabase IN (0, $3) AND lower(split_part(entry, '=', 1)) = $2
ORDER BY setdatabase DESC
LIMIT 1

-- name: is_on
SELECT $1::boolean
