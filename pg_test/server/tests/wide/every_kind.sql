CREATE TYPE state AS ENUM ('open', 'sent');
CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE RETURN $1 * 2;
CREATE TABLE orders (orderno int PRIMARY KEY, customer text, state state, placed date);
CREATE TABLE lines (id int, orderno int, qty int, price numeric, took interval) PARTITION BY HASH (id);
CREATE TABLE lines_0 PARTITION OF lines FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE lines_1 PARTITION OF lines FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX ON lines (orderno);
CREATE TABLE acted (what text);
CREATE TABLE accounts (id int, doc jsonb);

INSERT INTO orders VALUES (1, 'ann', 'open', '2020-01-01'), (2, 'bob', 'sent', '2999-01-01'), (3, 'ann', 'sent', NULL);
INSERT INTO lines SELECT g, g % 3 + 1, g, g * 1.25, g * interval '7 hours' FROM generate_series(1, 9) g;
INSERT INTO accounts VALUES (1, '{"mail": "ann@example.com"}');

CREATE SECRET token AS 'hush';
CREATE QUEUE notes DO INSERT INTO acted VALUES (JOB.payload #>> '{}') TO CURRENT_USER;
CREATE CRON leap '0 3 29 2 *' DO SELECT 1 TO CURRENT_USER;
CREATE LIVE ON orders;
CREATE RULES ON orders (customer REQUIRED MAX_LEN 50);
CREATE MIGRATION accounts_now ON accounts (doc) (email WAS mail);
