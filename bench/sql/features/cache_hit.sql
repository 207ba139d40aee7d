-- As read_key.sql. Building the key and the query's text counts towards a hit.
CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
DECLARE
    wanted int;
    totals jsonb;
BEGIN
    FOR i IN 1..units LOOP
        wanted := 1 + floor(random() * ({lines} / 10));
        SELECT asql.cache('/orders/' || wanted, 3600, 'SELECT * FROM summary WHERE orderno = ' || wanted)
        INTO STRICT totals;
    END LOOP;
END $$;
