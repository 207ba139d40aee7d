-- The soak's tables, its writes, and the oracle for its actions. Nothing here reads a Thing or a set.
-- The writes lock rows in an order that cannot deadlock.

-- What must happen, written by the transaction that causes it; and what did. Both are in order of n.
CREATE TABLE expected (act text, key text, value text, n bigserial);
CREATE TABLE happened (act text, key text, value text, n bigserial);

-- Orders. Writers race to pick an order's lines, with no lock in common. Lines are never unpicked, so by
-- construction an order becomes ready once, and stops being ready when it is shipped.
CREATE TABLE customers (id int PRIMARY KEY, rep int NOT NULL);
CREATE TABLE orders (orderno serial PRIMARY KEY, customer int NOT NULL);
CREATE TABLE lines (id serial PRIMARY KEY, orderno int NOT NULL, qty int, price numeric(8, 2), picked bool NOT NULL);
CREATE INDEX ON orders (customer);
CREATE INDEX ON lines (orderno);
CREATE VIEW large_lines AS SELECT orderno, qty FROM lines WHERE qty > 10;
INSERT INTO customers SELECT id, id % 5 FROM generate_series(0, 39) id;

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);

CREATE PROCEDURE place() LANGUAGE sql AS $$
    WITH placed AS (
        INSERT INTO orders (customer) SELECT below(40) WHERE (SELECT count(*) FROM orders) < 200 RETURNING orderno
    )
    INSERT INTO lines (orderno, qty, price, picked)
    SELECT orderno, below(20), below(10000) / 100.0, false FROM placed, generate_series(1, 3)
$$;

CREATE PROCEDURE pick() LANGUAGE sql AS $$
    UPDATE lines SET picked = true
    WHERE id = (SELECT id FROM lines WHERE NOT picked ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
$$;

CREATE PROCEDURE ship() LANGUAGE sql AS $$
    WITH shipped AS (
        DELETE FROM orders WHERE orderno = (
            SELECT orderno FROM orders o WHERE NOT EXISTS (SELECT FROM lines WHERE orderno = o.orderno AND NOT picked)
            ORDER BY orderno LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING orderno
    ), emptied AS (
        DELETE FROM lines WHERE orderno IN (TABLE shipped)
    )
    INSERT INTO expected
    SELECT act, orderno, value FROM shipped, (VALUES
        (1, 'order: set, SQL', 'rise'), (2, 'order: set, SQL', 'fall'), (3, 'order: set, webhook', 'rise'),
        (4, 'order: chained Thing, SQL', '3')) acts (place, act, value)
    ORDER BY place
$$;

CREATE PROCEDURE amend() LANGUAGE sql AS $$
    UPDATE lines SET qty = nullif(below(20), 0), price = below(10000) / 100.0
    WHERE id = (SELECT id FROM lines ORDER BY random() LIMIT 1)
$$;

CREATE PROCEDURE reassign() LANGUAGE sql AS $$
    UPDATE customers SET rep = below(5) WHERE id = (SELECT below(40))
$$;

-- Accounts. Their balances cross zero again and again. Just before it commits, a writer locks the account's
-- row in `seen` and works out the edge by plain SQL, so the oracle has every edge's value and order.
CREATE TABLE entries (account int, slot int, amount int NOT NULL, PRIMARY KEY (account, slot));
CREATE TABLE seen (account int PRIMARY KEY, balance bigint, is_flagged bool NOT NULL);
INSERT INTO seen SELECT account, NULL, false FROM generate_series(0, 23) account;

CREATE PROCEDURE observe(which int) LANGUAGE plpgsql AS $$
DECLARE
    old seen;
    new seen;
BEGIN
    SELECT * INTO old FROM seen WHERE account = which FOR UPDATE;
    SELECT which, sum(amount), bool_or(amount > 70) INTO new FROM entries WHERE account = which;
    UPDATE seen SET balance = new.balance, is_flagged = new.is_flagged WHERE account = which;
    INSERT INTO expected
    SELECT act, which, new.balance FROM (VALUES
        ('account: history', new.balance IS DISTINCT FROM old.balance),
        ('account: Thing, SQL', new.balance < 0 AND (old.balance < 0) IS NOT TRUE),
        ('account: Thing, webhook', new.balance > 50 AND (old.balance > 50) IS NOT TRUE),
        ('account: set, SQL', new.is_flagged <> old.is_flagged),
        ('account: set, webhook', new.is_flagged AND NOT old.is_flagged)) acts (act, is_due)
    WHERE is_due;
END $$;

CREATE PROCEDURE post() LANGUAGE plpgsql AS $$
DECLARE
    accounts int[] := ARRAY(SELECT DISTINCT below(24) FROM generate_series(0, below(3)) ORDER BY 1);
    which int;
    place int := below(4);
BEGIN
    FOREACH which IN ARRAY accounts LOOP
        -- The first amount only flickers.
        INSERT INTO entries VALUES (which, place, 1000) ON CONFLICT (account, slot) DO UPDATE SET amount = -1000;
        UPDATE entries SET amount = below(201) - 100 WHERE account = which AND slot = place;
    END LOOP;
    FOREACH which IN ARRAY accounts LOOP
        CALL observe(which);
    END LOOP;
END $$;

-- Readings take the DDL that changes rows, which must not act.
CREATE TABLE readings (shelf int, sensor text, level int) PARTITION BY LIST (shelf);
CREATE TABLE readings_rest PARTITION OF readings DEFAULT;
CREATE TABLE readings_archive PARTITION OF readings FOR VALUES IN (-1);
INSERT INTO readings SELECT -1, 's' || n % 50, n FROM generate_series(1, 200) n;

CREATE PROCEDURE measure() LANGUAGE sql AS $$
    DELETE FROM readings_rest WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM readings_rest OFFSET 300 FOR UPDATE SKIP LOCKED));
    INSERT INTO readings SELECT below(3), 's' || below(100), below(1000) FROM generate_series(0, below(60));
$$;

-- Queues.
CREATE SEQUENCE token;

CREATE PROCEDURE enqueue() LANGUAGE plpgsql AS $$
DECLARE
    token bigint := nextval('token');
    queue text := (ARRAY['bookings', 'parcels', 'chores'])[1 + below(3)];
BEGIN
    PERFORM asql.push(queue::regclass, to_jsonb(token), lane => nullif(below(8), 0)::text);
    INSERT INTO expected VALUES ('queue: ' || queue, token, token);
END $$;

CREATE PROCEDURE do_chores() LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO happened SELECT 'queue: chores', payload, payload FROM asql.claim('chores', 4) WHERE asql.done(lease);
END $$;
