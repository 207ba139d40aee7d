--: group many-things
-- The other Things stand beside every side, so what they cost a bare write shows in its growth.
DO $$ BEGIN
    FOR n IN 1..{things} LOOP
        EXECUTE format('CREATE TABLE other_%s (k int, amount numeric)', n);
        EXECUTE format('CREATE THING other_sums_%1$s KEY k AS SELECT k, sum(amount) FROM other_%1$s GROUP BY 1', n);
        COMMIT;
    END LOOP;
END $$;
--: query o
SELECT orderno AS k, count(*) AS a, sum(amount) AS b FROM lines GROUP BY 1
--: side rival
CALL by_delta('summary', $${query}$$, 'lines', 'orderno');
--: side Thing
CREATE THING summary KEY k AS {query};
--: loop update bare rival
{update}
--: loop read rival
PERFORM b FROM summary WHERE k = o;
--: connect first-write bare rival
UPDATE lines SET amount = amount + 0.01 WHERE orderno = 1 AND lineno = 1;
--: send unrelated-ddl
CREATE TABLE unrelated (n int); ALTER TABLE unrelated ADD m int; DROP TABLE unrelated;
--: send show-things
SHOW THINGS;
