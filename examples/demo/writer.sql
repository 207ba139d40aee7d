-- One pgbench transaction. Its lines come from rising ranges, so that writers cannot deadlock.
\set orderno random(1, 1000)
\set qty random(1, 9)
\set picked random(1, 2000)
\set moved random(2001, 4000)
\set deleted random(4001, 20000)
BEGIN;
INSERT INTO lines (orderno, qty) VALUES (:orderno, :qty);
UPDATE lines SET picked = (picked + 1) % (qty + 1) WHERE id = :picked;
UPDATE lines SET orderno = :orderno WHERE id = :moved;
DELETE FROM lines WHERE id = :deleted;
COMMIT;
