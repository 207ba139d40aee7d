-- This month's sales by region, with a grand total. It starts again by itself when the month turns.
--
--   make psql ARGS='--file examples/dashboard/dashboard.sql'

CREATE TABLE sales (region text NOT NULL, amount numeric(12, 2) NOT NULL, sold_on date NOT NULL DEFAULT current_date);
INSERT INTO sales VALUES ('north', 120), ('north', 80), ('south', 50);
INSERT INTO sales VALUES ('south', 999, current_date - 40);  -- an earlier month

-- Each commit updates the regions that it touched. The query reads the date, so it is also run again each midnight.
CREATE THING month_to_date KEY region KEEP 90 DAYS
  AS SELECT region, count(*) AS sales, sum(amount) AS revenue
     FROM sales WHERE sold_on >= date_trunc('month', current_date) GROUP BY region;

-- A constant key gives a grand total. It reads the first Thing, and changes in the same commit.
CREATE THING month_total KEY region
  AS SELECT 'total'::text AS region, sum(sales) AS sales, sum(revenue) AS revenue FROM month_to_date GROUP BY 1;

CREATE VIEW dashboard AS
  SELECT * FROM (TABLE month_to_date UNION ALL TABLE month_total) AS lines ORDER BY region = 'total', region;

-- A page takes a cursor, and then draws itself.
WAIT THING month_to_date TIMEOUT 0 \gset
TABLE dashboard;

SELECT now() AS drawn_at \gset
INSERT INTO sales VALUES ('south', 75);

-- It waits for a change since that cursor, instead of polling. There has been one, so this returns at once.
WAIT THING month_to_date SINCE :'cursor';
TABLE dashboard;

-- Why did the south's figure move, and what was it when the page was first drawn?
SHOW THING month_to_date HISTORY 'south';
SHOW THING month_to_date KEYS ('south') AS OF :'drawn_at';
