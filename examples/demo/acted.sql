--
-- A moment later:
TABLE salesorders;
SHOW CELLS picking ACTS;
