-- Half the lines are picked, so that no counter is zero throughout.
UPDATE lines SET picked = qty WHERE id % 20 < 10;

CREATE TABLE picking_table AS
SELECT orderno, count(*) AS lines, count(*) FILTER (WHERE picked >= qty) AS done, bool_and(picked >= qty) AS ready
FROM lines
GROUP BY orderno;
ALTER TABLE picking_table ADD PRIMARY KEY (orderno);
