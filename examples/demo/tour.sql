CREATE EXTENSION asql;

-- An ordinary table: a thousand orders of five lines each.
CREATE TABLE lines (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    orderno int NOT NULL,
    qty int NOT NULL,
    picked int NOT NULL DEFAULT 0
);
INSERT INTO lines (orderno, qty) SELECT 1 + n / 5, 1 + n % 7 FROM generate_series(0, 4999) AS n;
--
-- A Thing is a GROUP BY whose result is stored and kept current.
CREATE THING order_totals KEY orderno READS lines
  AS SELECT orderno, COUNT(*) AS line_count, SUM(qty) AS qty, SUM(picked) AS picked
     FROM lines GROUP BY orderno;
--
-- Read it like a table. The query does not run.
SELECT * FROM order_totals WHERE orderno <= 3 ORDER BY orderno;

-- Write to the table as usual, and only the orders you touch are brought up to date.
INSERT INTO lines (orderno, qty) VALUES (1, 100);
UPDATE lines SET picked = qty WHERE orderno = 2;
SELECT * FROM order_totals WHERE orderno <= 3 ORDER BY orderno;

-- A transaction reads its own writes, and a rollback takes them back.
BEGIN;
DELETE FROM lines WHERE orderno = 3;
SELECT * FROM order_totals WHERE orderno <= 3 ORDER BY orderno;
ROLLBACK;
--
-- Each row knows when it last changed, and why.
SHOW THING order_totals KEYS ('1', '2', '3');

-- A set keeps counters and flags per key in shared memory, so its writers never queue for a key.
CREATE CELLS picking ON lines KEY orderno (
  lines COUNT,
  done  COUNT WHEN picked >= qty,
  ready BIT ALL picked >= qty
);
SHOW CELLS picking WHERE ready;

-- The bit turns on when the last line of an order is picked.
UPDATE lines SET picked = qty WHERE orderno = 3 AND id < 15;
SHOW CELLS picking KEY '3';
UPDATE lines SET picked = qty WHERE id = 15;
SHOW CELLS picking KEY '3';
