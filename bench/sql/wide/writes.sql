--: group text-key
CREATE TABLE alerts (reference text);
--: query reference_of(o)
SELECT reference AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'reference');
--: side Thing
CREATE THING summary KEY k AS {query};
--: side Cells
CREATE CELLS sums ON lines KEY reference (a COUNT, b SUM(amount));
CREATE VIEW summary (k) AS TABLE sums;
--: side Cells+action
CREATE CELLS sums ON lines KEY reference (a COUNT, b SUM(amount), refund BIT ANY amount < 0)
  ON RISE refund DO INSERT INTO alerts VALUES (KEY) TO CURRENT_USER;
CREATE VIEW summary (k) AS TABLE sums;
--: loop update bare rival
{update}

--: group uuid-key
CREATE TABLE alerts (token uuid);
--: query token_of(o)
SELECT token AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'token');
--: side Thing
CREATE THING summary KEY k AS {query};
--: side Cells
CREATE CELLS sums ON lines KEY token (a COUNT, b SUM(amount));
CREATE VIEW summary (k) AS TABLE sums;
--: side Cells+action
CREATE CELLS sums ON lines KEY token (a COUNT, b SUM(amount), refund BIT ANY amount < 0)
  ON RISE refund DO INSERT INTO alerts VALUES (KEY) TO CURRENT_USER;
CREATE VIEW summary (k) AS TABLE sums;
--: loop update bare rival
{update}

--: group min-max
--: query o
SELECT orderno AS k, min(amount) AS a, max(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_regroup($${query}$$);
--: side Thing
CREATE THING summary KEY k AS {query};
--: side Cells
CREATE CELLS extremes ON lines KEY orderno (a MIN(amount), b MAX(amount));
CREATE VIEW summary (k) AS TABLE extremes;
--: loop delete-max bare rival
DELETE FROM lines WHERE orderno = o AND lineno = 10;
--: reset
INSERT INTO lines SELECT l.* FROM touched, lines_of(o, reference_of(o), token_of(o)) AS l WHERE lineno = 10
ON CONFLICT DO NOTHING;

--: group orders
--: query o
SELECT orderno AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'orderno');
--: side Thing
CREATE THING summary KEY k AS {query};
--: side INTO
CREATE THING sums KEY k INTO summary AS {query};
--: side Cells
CREATE CELLS sums ON lines KEY orderno (a COUNT, b SUM(amount));
CREATE VIEW summary (k) AS TABLE sums;
--: loop update bare rival
{update}
--: loop read rival
PERFORM b FROM summary WHERE k = o;
--: loop read-own-write bare rival
{update}
PERFORM b FROM summary WHERE k = o;
--: on bare
{update}
--: connect first-write bare rival
UPDATE lines SET amount = amount + 0.01 WHERE orderno = 1 AND lineno = 1;
--: loop scan rival
PERFORM sum(a), sum(b) FROM summary;
--: loop insert-with-lines bare rival
INSERT INTO orders VALUES (nextval('new_order'), o / 10) RETURNING orderno INTO held;
INSERT INTO lines SELECT * FROM lines_of(held.orderno, 'new', NULL);
--: reset
DELETE FROM lines WHERE orderno > {orders};
DELETE FROM orders WHERE orderno > {orders};

-- Otherwise only the first side would pay for growing the files.
VACUUM (TRUNCATE off) lines, orders;
--: send copy bare rival
COPY lines FROM '{file}';
--: reset
DELETE FROM lines WHERE orderno > {orders};
COPY (SELECT l.* FROM (SELECT nextval('new_order')::int AS o FROM generate_series(1, {steps})) AS fresh,
                      lines_of(o, 'new', NULL) AS l) TO '{file}';

VACUUM (TRUNCATE off) lines;

--: group three-tables
--: query o / 100
SELECT city AS k, count(*) AS a, sum(amount) AS b
FROM lines JOIN orders USING (orderno) JOIN customers USING (customer) GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'orderno',
              '(SELECT city FROM orders JOIN customers USING (customer) WHERE orderno = %s)');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
{update}

--: group count-distinct
--: query o
SELECT orderno AS k, count(DISTINCT product) AS a, count(*) AS b FROM lines GROUP BY 1
--: side rival
CALL by_regroup($${query}$$);
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
UPDATE lines SET product = (product + 1) % 7 WHERE orderno = o AND lineno = 1;

--: group outer-join
--: query o / 10
SELECT customer AS k, count(lineno) AS a, sum(amount) AS b FROM orders LEFT JOIN lines USING (orderno) GROUP BY 1
--: side rival
-- Differences are exact here, since no step leaves a customer without lines.
CALL by_delta('summary', $${query}$$, 'lines', 'orderno', '(SELECT customer FROM orders WHERE orderno = %s)');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
{update}

--: group wide-rows
-- A hundredth as many rows, each with 40 more columns and 3 kB out of line.
DO $$ BEGIN
    EXECUTE format('CREATE TABLE documents (id int PRIMARY KEY, folder int, body text, %s, amount numeric) WITH (fillfactor = 80)',
                   (SELECT string_agg(format('note_%s text DEFAULT ''nothing to note''', n), ', ') FROM generate_series(1, 40) AS n));
END $$;
ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
INSERT INTO documents (id, folder, body, amount)
SELECT n, n / 10, repeat(md5(n::text), 100), 9.99 FROM generate_series(0, {orders} / 10) AS n;
--: query o / 100
SELECT folder AS k, count(*) AS a, sum(amount) AS b FROM documents GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'documents', 'folder');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
UPDATE documents SET amount = amount + 0.01 WHERE id = o / 10;
--: loop update-toasted bare rival
UPDATE documents SET amount = amount + 0.01, body = repeat(md5(amount::text), 100) WHERE id = o / 10;
--: reset
VACUUM (TRUNCATE off) documents;

--: group partitions
CREATE TABLE parted (orderno int, lineno int, amount numeric(12, 2)) PARTITION BY RANGE (orderno);
DO $$ BEGIN
    FOR n IN 0..99 LOOP
        EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES FROM (%s) TO (%s) WITH (fillfactor = 90)',
                       n, 1 + n * {orders} / 100, 1 + (n + 1) * {orders} / 100);
    END LOOP;
END $$;
INSERT INTO parted SELECT orderno, lineno, amount FROM lines;
ALTER TABLE parted ADD PRIMARY KEY (orderno, lineno);
--: query o
SELECT orderno AS k, count(*) AS a, sum(amount) AS b FROM parted GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'parted', 'orderno');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
UPDATE parted SET amount = amount + 0.01 WHERE orderno = o AND lineno = 1;
--: connect first-write bare rival
UPDATE parted SET amount = amount + 0.01 WHERE orderno = 1 AND lineno = 1;

--: group ten-things
CREATE VIEW ten AS
SELECT 'summary_' || n AS name, '%s / ' || n AS key,
       format('SELECT orderno / %s AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1', n) AS query
FROM generate_series(101, 110) AS n;
--: check
DO $$ DECLARE t record; BEGIN FOR t IN TABLE ten LOOP CALL compare(t.name, t.query, format(t.key, 'o')); END LOOP; END $$;
--: side rival
DO $$ DECLARE t record; BEGIN FOR t IN TABLE ten LOOP CALL by_delta(t.name, t.query, 'lines', 'orderno', t.key); END LOOP; END $$;
--: side Thing
DO $$ DECLARE t record; BEGIN FOR t IN TABLE ten LOOP EXECUTE format('CREATE THING %s KEY k AS %s', t.name, t.query); END LOOP; END $$;
--: loop update bare rival
{update}

--: group chain
--: query o / 10
SELECT orderno / 10 AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('base', 'SELECT orderno AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1', 'lines', 'orderno');
CALL by_delta('summary', 'SELECT k / 10 AS k, sum(a)::bigint AS a, sum(b) AS b FROM base GROUP BY 1', 'lines', 'orderno', '%s / 10');
--: side Thing
CREATE THING base KEY k AS SELECT orderno AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1;
CREATE THING summary KEY k AS SELECT k / 10 AS k, sum(a) AS a, sum(b) AS b FROM base GROUP BY 1;
--: loop update bare rival
{update}
--: loop read-own-write bare rival
{update}
PERFORM b FROM summary WHERE k = o / 10;
--: on bare
{update}
--: once what-if
WHAT IF (UPDATE lines SET amount = amount + 1 WHERE orderno = 1);

--: group huge-group
--: query 1
SELECT warehouse AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'warehouse');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
{update}
