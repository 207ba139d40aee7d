CREATE THING summary KEY {key} AS {query} WITH NO DATA;
