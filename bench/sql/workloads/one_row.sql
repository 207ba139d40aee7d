CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
DECLARE
    line bigint;
BEGIN
    FOR i IN 1..units LOOP
        line := 1 + floor(random() * {lines});
        UPDATE lines SET picked = picked + 1 WHERE id = line;
        COMMIT;
    END LOOP;
END $$;
