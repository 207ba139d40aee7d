-- A bit can act. Its SQL runs as a profile: a role that a superuser has marked.
CREATE TABLE salesorders (orderno int PRIMARY KEY, status text NOT NULL DEFAULT 'open');
CREATE ROLE orders;
ALTER ROLE orders SET asql.things_write = 1;
GRANT SELECT, UPDATE ON salesorders TO orders;
--
-- When an order is ready, mark it and call a webhook. :url is a listener that this demo started.
CREATE OR REPLACE CELLS picking ON lines KEY orderno (
  lines COUNT,
  done  COUNT WHEN picked >= qty,
  ready BIT ALL picked >= qty
)
  ON RISE ready DO UPDATE salesorders SET status = 'picked' WHERE orderno = KEY TO orders
  ON RISE ready NOTIFY :'url';
--
-- A new order of two lines, with one of them picked.
INSERT INTO salesorders VALUES (1001);
INSERT INTO lines (orderno, qty, picked) VALUES (1001, 4, 4), (1001, 2, 0);
--
-- A pick that is rolled back sets nothing off.
BEGIN;
UPDATE lines SET picked = qty WHERE orderno = 1001;
ROLLBACK;
TABLE salesorders;

-- One that commits does. The writer does not wait for the actions.
UPDATE lines SET picked = qty WHERE orderno = 1001;
