--: group thing
CREATE TABLE alerts (orderno int);
--: side asql
--: once create
CREATE THING totals KEY orderno AS SELECT orderno, count(*), sum(amount) FROM lines GROUP BY 1
  WHEN sum < 0 DO INSERT INTO alerts VALUES (KEY) TO CURRENT_USER;
--: send explain
EXPLAIN THING totals;
--: send show-things
SHOW THINGS;
--: once show
SHOW THING totals;
--: send show-keys
SHOW THING totals KEYS (1, 2);
--: send run
SELECT asql.run('SHOW THING totals KEYS (1, 2)');
--: send show-acts
SHOW THING totals ACTS;
--: send what-if
WHAT IF (UPDATE lines SET amount = amount + 1 WHERE orderno = 1);
--: send wait
WAIT THING totals TIMEOUT 0;
--: once set-shadow
SET THING totals SHADOW;
--: once set-live
SET THING totals LIVE;
--: once set-keep
SET THING totals KEEP 7 DAYS;
--: loop update-with-history
{update}
--: send show-history
SHOW THING totals HISTORY '1';
--: loop show-keys-as-of
EXECUTE format('SHOW THING totals KEYS (%s) AS OF %L', o, started);
--: once show-as-of
DO $$ BEGIN EXECUTE format('SHOW THING totals AS OF %L', now()); END $$;
--: once verify
VERIFY THING totals;
--: once refresh
REFRESH THING totals;
--: once create-live
CREATE LIVE ON totals;
--: once drop-live
DROP LIVE ON totals;
--: once pause
PAUSE THING totals;
--: once resume
RESUME THING totals;
--: once drop
DROP THING totals;

--: group cells
CREATE TABLE alerts (orderno int);
--: side asql
--: once create
CREATE CELLS totals ON lines KEY orderno (n COUNT, total SUM(amount), refund BIT ANY amount < 0)
  ON RISE refund DO INSERT INTO alerts VALUES (KEY) TO CURRENT_USER;
--: send show-cells
SHOW CELLS;
--: once show
SHOW CELLS totals;
--: send show-key
SHOW CELLS totals KEY '1';
--: send show-where
SHOW CELLS totals WHERE refund;
--: send show-acts
SHOW CELLS totals ACTS;
--: send what-if
WHAT IF (UPDATE lines SET amount = -1 WHERE orderno = 1);
--: once verify
VERIFY CELLS totals;
--: once drop
DROP CELLS totals;

--: group tables
-- These are on the orders, which are a tenth as many as the lines.
--: side asql
--: once create-rules
CREATE RULES ON orders (email EMAIL UNIQUE, customer REQUIRED MIN 0);
--: send show-rules
SHOW RULES;
--: loop try-add
ASSERT asql.try_add('orders', jsonb_build_object('orderno', nextval('new_order'), 'customer', 1)) @> '{"status": 200}';
--: reset
DELETE FROM orders WHERE orderno > {orders};
--: loop try-add-taken
ASSERT asql.try_add('orders', jsonb_build_object('orderno', o, 'customer', 1)) @> '{"status": 422}';
--: loop try-update
ASSERT asql.try_update('orders', o, '{"doc": {"state": "paid"}}') @> '{"status": 200}';
--: loop try-set
ASSERT asql.try_set('orders', o, jsonb_build_object('customer', o / 10, 'email', o || '@example.com')) @> '{"status": 200}';
--: once drop-rules
DROP RULES ON orders;
--: once create-migration
CREATE MIGRATION orders_now ON orders (doc) (status WAS state, rush DEFAULT 'false');
--: loop read-migration
PERFORM doc FROM orders_now WHERE orderno = o;
--: once drop-migration
DROP MIGRATION orders_now;
--: once create-live
CREATE LIVE ON orders;
--: once all-changes
CREATE TABLE mark AS SELECT min(cursor) AS since FROM asql.changes('orders', NULL);
--: send one-change
SELECT changes.* FROM mark, asql.changes('orders', since) AS changes;
--: reset
UPDATE orders SET doc = '{}' WHERE orderno = 1;
--: loop update-live
UPDATE orders SET doc = '{}' WHERE orderno = o;
--: once drop-live
DROP LIVE ON orders;
--: loop cache-miss
PERFORM asql.cache('/orders/' || random(), 60, 'SELECT * FROM orders WHERE orderno = ' || o);
--: loop cache-hit
PERFORM asql.cache('/first', 60, 'SELECT * FROM orders WHERE orderno = 1');
--: once uncache
SELECT asql.uncache('/orders');
