-- One function per operation, so none tests TG_OP. Updates are filtered here and not by a WHEN
-- clause, which PostgreSQL would prepare again for every statement.
--
-- A line's key is one of its columns, or else a lookup that gives NULL when it has no order.

CREATE FUNCTION line_inserted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- The group usually exists, and then a plain update is cheaper than an upsert.
    UPDATE summary
    SET line_count = line_count + 1, qty = qty + NEW.qty, picked = picked + NEW.picked
    WHERE {key} = {new_key};
    IF NOT FOUND THEN
        INSERT INTO summary AS s
        SELECT {new_key}, 1, NEW.qty, NEW.picked WHERE {new_key} IS NOT NULL
        ON CONFLICT ({key}) DO UPDATE
        SET line_count = s.line_count + 1, qty = s.qty + NEW.qty, picked = s.picked + NEW.picked;
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION line_updated() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.{line_column} <> OLD.{line_column} THEN
        PERFORM take_from_group({old_key}, 1, OLD.qty, OLD.picked);
        PERFORM add_to_group({new_key}, 1, NEW.qty, NEW.picked);
    ELSIF NEW.picked <> OLD.picked OR NEW.qty <> OLD.qty THEN
        UPDATE summary
        SET qty = qty + NEW.qty - OLD.qty, picked = picked + NEW.picked - OLD.picked
        WHERE {key} = {new_key};
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION line_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM take_from_group({old_key}, 1, OLD.qty, OLD.picked);
    RETURN NULL;
END $$;
