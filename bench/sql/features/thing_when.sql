CREATE TABLE alerts (orderno int);
CREATE THING summary KEY {key} AS {query}
WHEN picked > 1000000 DO INSERT INTO alerts VALUES (KEY) TO CURRENT_USER;
