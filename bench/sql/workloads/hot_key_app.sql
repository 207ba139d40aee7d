\set line random(1, {lines})
BEGIN;
UPDATE lines SET picked = picked + 1 WHERE id = :line;
\sleep 1 ms
COMMIT;
