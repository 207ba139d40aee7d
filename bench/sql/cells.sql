CREATE CELLS summary ON lines KEY {key} (line_count COUNT, qty SUM(qty), picked SUM(picked));
