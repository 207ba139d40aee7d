CREATE EXTENSION asql;
CREATE EXTENSION pg_prewarm;

-- Ten lines to an order, ten orders to a customer, ten customers to a city.
CREATE FUNCTION reference_of(o int) RETURNS text IMMUTABLE RETURN 'ref-' || left(md5(o::text), 14);
CREATE FUNCTION token_of(o int) RETURNS uuid IMMUTABLE RETURN md5(o::text)::uuid;

-- The tenth line has the order's greatest amount.
CREATE FUNCTION lines_of(o int, reference text, token uuid)
RETURNS TABLE (orderno int, lineno int, warehouse int, product int, token uuid, amount numeric(12, 2), reference text)
IMMUTABLE LANGUAGE sql AS $$
    SELECT o, n, 1, (o + n * n) % 7, token, (n * 1000 + o % 997 * 0.01)::numeric(12, 2), reference
    FROM generate_series(1, 10) AS n
$$;

CREATE TABLE customers AS SELECT n AS customer, n / 10 AS city FROM generate_series(0, {orders} / 10) AS n;
CREATE TABLE orders WITH (fillfactor = 90) AS
SELECT o AS orderno, o / 10 AS customer, o || '@example.com' AS email, '{"state": "open"}'::jsonb AS doc
FROM generate_series(1, {orders}) AS o;
CREATE TABLE lines WITH (fillfactor = 90) AS
SELECT l.*
FROM (SELECT o, reference_of(o), token_of(o) FROM generate_series(1, {orders}) AS o OFFSET 0) AS keys,
     lines_of(o, reference_of, token_of) AS l;

ALTER TABLE customers ADD PRIMARY KEY (customer);
ALTER TABLE orders ADD PRIMARY KEY (orderno);
ALTER TABLE lines ADD PRIMARY KEY (orderno, lineno);
CREATE INDEX ON customers (city);
CREATE INDEX ON orders (customer);
CREATE SEQUENCE new_order START {orders};
SELECT nextval('new_order');

-- The orders that the steps of a case have drawn.
CREATE TABLE touched (o int);

-- Does what autovacuum would have done for new tables, and brings everything into shared buffers.
CREATE PROCEDURE settle() LANGUAGE plpgsql AS $$
DECLARE
    new_table regclass;
BEGIN
    FOR new_table IN SELECT relid FROM pg_stat_user_tables WHERE last_analyze IS NULL AND pg_relation_size(relid) > 0 LOOP
        EXECUTE format('ANALYZE %s', new_table);
        COMMIT;
    END LOOP;
    PERFORM pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 'i', 't') AND oid >= 16384;
END $$;

-- Fails unless `kept` equals `query`: for the keys that the expression `key` makes of the touched and the newest
-- orders, and on small data for all keys.
CREATE PROCEDURE compare(kept text, query text, key text) LANGUAGE plpgsql AS $$
DECLARE
    keys text;
    condition text;
    wrong bigint;
BEGIN
    IF EXISTS (SELECT FROM asql.things WHERE state <> 'active') OR EXISTS (SELECT FROM asql.cells WHERE state <> 'active') THEN
        RAISE 'a Thing or a set is not active, so reading it only runs its query';
    END IF;
    EXECUTE format('SELECT array_agg(DISTINCT %s) FROM (TABLE touched UNION VALUES (1) UNION
                    SELECT generate_series(last_value - 2 * {steps}, last_value)::int FROM new_order) AS orders', key)
    INTO keys;
    FOREACH condition IN ARRAY ARRAY[format('k = ANY (%L)', keys), '{is_small}'] LOOP
        EXECUTE format('WITH kept AS (SELECT k, a, b FROM %1$s WHERE %3$s), query AS (SELECT * FROM (%2$s) AS q WHERE %3$s)
                        SELECT count(*) FROM ((TABLE kept EXCEPT ALL TABLE query) UNION ALL
                                              (TABLE query EXCEPT ALL TABLE kept)) AS differences', kept, query, condition)
        INTO wrong;
        IF wrong > 0 THEN
            RAISE '% and its query differ in % rows', kept, wrong;
        END IF;
    END LOOP;
END $$;

CREATE PROCEDURE store(name text, query text) LANGUAGE plpgsql SET work_mem = '1GB' AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$s WITH (fillfactor = 80) AS %2$s; ALTER TABLE %1$s ADD PRIMARY KEY (k)', name, query);
END $$;

-- Keeps a count and a sum of `amount` by adding differences. `key` finds a row's key from its column `link`.
CREATE PROCEDURE by_delta(name text, query text, source text, link text, key text DEFAULT '%s') LANGUAGE plpgsql AS $$
BEGIN
    CALL store(name, query);
    EXECUTE format($sql$
        CREATE FUNCTION %1$s_changed() RETURNS trigger LANGUAGE plpgsql AS $body$
        DECLARE
            remaining bigint;
        BEGIN
            IF NEW.%3$s = OLD.%3$s THEN
                UPDATE %1$s SET b = b + NEW.amount - OLD.amount WHERE k = %5$s;
                RETURN NULL;
            END IF;
            UPDATE %1$s SET a = a - 1, b = b - OLD.amount WHERE k = %4$s RETURNING a INTO remaining;
            IF remaining = 0 THEN
                DELETE FROM %1$s WHERE k = %4$s;
            END IF;
            IF TG_OP = 'UPDATE' THEN
                INSERT INTO %1$s AS s VALUES (%5$s, 1, NEW.amount) ON CONFLICT (k) DO UPDATE SET a = s.a + 1, b = s.b + NEW.amount;
            END IF;
            RETURN NULL;
        END $body$;
        CREATE FUNCTION %1$s_inserted() RETURNS trigger LANGUAGE plpgsql AS $body$
        BEGIN
            INSERT INTO %1$s AS s SELECT %6$s, count(*), sum(amount) FROM added GROUP BY 1
            ON CONFLICT (k) DO UPDATE SET a = s.a + excluded.a, b = s.b + excluded.b;
            RETURN NULL;
        END $body$;
        CREATE TRIGGER %1$s_changed AFTER UPDATE OF %3$s, amount OR DELETE ON %2$s
            FOR EACH ROW EXECUTE FUNCTION %1$s_changed();
        CREATE TRIGGER %1$s_inserted AFTER INSERT ON %2$s REFERENCING NEW TABLE AS added
            FOR EACH STATEMENT EXECUTE FUNCTION %1$s_inserted()
    $sql$, name, source, link, format(key, 'OLD.' || link), format(key, 'NEW.' || link), format(key, 'added.' || link));
END $$;

-- Keeps any summary of each order's lines by running its query for the order.
CREATE PROCEDURE by_regroup(query text) LANGUAGE plpgsql AS $$
BEGIN
    CALL store('summary', query);
    EXECUTE format($sql$
        CREATE FUNCTION regroup() RETURNS trigger LANGUAGE plpgsql AS $body$
        DECLARE
            o int;
        BEGIN
            FOREACH o IN ARRAY ARRAY[OLD.orderno, nullif(NEW.orderno, OLD.orderno)] LOOP
                CONTINUE WHEN o IS NULL;
                PERFORM pg_advisory_xact_lock(o);
                INSERT INTO summary SELECT * FROM (%s) AS q WHERE k = o ON CONFLICT (k) DO UPDATE SET a = excluded.a, b = excluded.b;
                IF NOT FOUND THEN
                    DELETE FROM summary WHERE k = o;
                END IF;
            END LOOP;
            RETURN NULL;
        END $body$;
        CREATE TRIGGER regroup AFTER INSERT OR UPDATE OR DELETE ON lines FOR EACH ROW EXECUTE FUNCTION regroup()
    $sql$, query);
END $$;

VACUUM (FREEZE);
