-- Every kind of change, for testing the triggers. Blank lines separate transactions.
INSERT INTO lines VALUES (5001, 1, 1, 3, 1), (5002, 900, 2, 4, 0), (5003, 900, 2, 5, 5);

UPDATE lines SET qty = qty + 2, picked = picked + 1 WHERE id % 7 = 0;

UPDATE lines SET qty = qty WHERE id < 30;

UPDATE lines SET orderno = orderno + 1, wh = id % 5, qty = qty * 2 WHERE id <= 200;

UPDATE lines SET orderno = 901, wh = 9 WHERE orderno = 50;

DELETE FROM lines WHERE wh = 9 OR orderno = 60 OR id % 11 = 0;

INSERT INTO lines VALUES (5004, 902, 7, 1, 0);
UPDATE lines SET picked = 1 WHERE id = 5004;
DELETE FROM lines WHERE id = 5004;

INSERT INTO orders VALUES (900, 777), (903, 778);

UPDATE lines SET qty = 50 WHERE orderno = 70;
UPDATE orders SET salesman = 779 WHERE orderno IN (70, 71);
UPDATE lines SET qty = 60 WHERE orderno = 71;

DELETE FROM orders WHERE orderno IN (70, 900);

DELETE FROM lines;
