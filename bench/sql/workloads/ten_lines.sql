CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
DECLARE
    last_line bigint := (SELECT max(id) FROM lines);
    last_order int := (SELECT max(orderno) FROM lines);
BEGIN
    FOR i IN 1..units LOOP
        FOR n IN 1..10 LOOP
            INSERT INTO lines VALUES (last_line + (i - 1) * 10 + n, last_order + i, 1, n, 0);
        END LOOP;
        COMMIT;
    END LOOP;
END $$;
