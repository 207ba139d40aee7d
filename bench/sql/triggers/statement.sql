-- Each statement's rows are netted first, so that a group is written once.

CREATE FUNCTION lines_inserted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO summary AS s
    SELECT {key}, count(*), sum(qty), sum(picked) FROM new_lines {join} GROUP BY 1 ORDER BY 1
    ON CONFLICT ({key}) DO UPDATE
    SET line_count = s.line_count + excluded.line_count,
        qty = s.qty + excluded.qty,
        picked = s.picked + excluded.picked;
    RETURN NULL;
END $$;

CREATE FUNCTION lines_updated() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    emptied int[];
BEGIN
    WITH delta AS (
        SELECT {key}, sum(sign) AS n, sum(sign * qty) AS qty, sum(sign * picked) AS picked
        FROM (
            SELECT {line_column}, qty, picked, 1 AS sign FROM new_lines
            UNION ALL
            SELECT {line_column}, qty, picked, -1 FROM old_lines
        ) AS changes {join}
        GROUP BY 1
        ORDER BY 1
    ), grown AS (
        INSERT INTO summary AS s SELECT * FROM delta WHERE n > 0
        ON CONFLICT ({key}) DO UPDATE
        SET line_count = s.line_count + excluded.line_count,
            qty = s.qty + excluded.qty,
            picked = s.picked + excluded.picked
    ), others AS (
        -- These groups must exist, and a plain update is cheaper than an upsert.
        UPDATE summary AS s
        SET line_count = s.line_count + d.n, qty = s.qty + d.qty, picked = s.picked + d.picked
        FROM delta AS d
        WHERE s.{key} = d.{key} AND d.n <= 0 AND (d.n < 0 OR d.qty <> 0 OR d.picked <> 0)
        RETURNING s.{key}, s.line_count
    )
    SELECT array_agg({key}) INTO emptied FROM others WHERE line_count = 0;
    IF emptied IS NOT NULL THEN
        DELETE FROM summary WHERE {key} = ANY (emptied);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION lines_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    emptied int[];
BEGIN
    WITH shrunk AS (
        UPDATE summary AS s
        SET line_count = s.line_count - d.n, qty = s.qty - d.qty, picked = s.picked - d.picked
        FROM (
            SELECT {key}, count(*) AS n, sum(qty) AS qty, sum(picked) AS picked
            FROM old_lines {join}
            GROUP BY 1
        ) AS d
        WHERE s.{key} = d.{key}
        RETURNING s.{key}, s.line_count
    )
    SELECT array_agg({key}) INTO emptied FROM shrunk WHERE line_count = 0;
    IF emptied IS NOT NULL THEN
        DELETE FROM summary WHERE {key} = ANY (emptied);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER inserted AFTER INSERT ON lines
REFERENCING NEW TABLE AS new_lines EXECUTE FUNCTION lines_inserted();
CREATE TRIGGER updated AFTER UPDATE ON lines
REFERENCING OLD TABLE AS old_lines NEW TABLE AS new_lines EXECUTE FUNCTION lines_updated();
CREATE TRIGGER deleted AFTER DELETE ON lines
REFERENCING OLD TABLE AS old_lines EXECUTE FUNCTION lines_deleted();
