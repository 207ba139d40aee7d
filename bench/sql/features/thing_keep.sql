CREATE THING summary KEY {key} KEEP 30 DAYS AS {query};
