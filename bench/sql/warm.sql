-- Brings the tables and their indexes into shared buffers.
BEGIN;
SELECT sum(qty) FROM lines;
SELECT sum(salesman) FROM orders;
SET LOCAL enable_seqscan = off;
SELECT count(*) FROM lines WHERE id > 0;
SELECT count(*) FROM lines WHERE orderno > 0;
SELECT count(*) FROM orders WHERE orderno > 0;
COMMIT;
