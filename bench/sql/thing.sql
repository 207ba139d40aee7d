CREATE THING summary KEY {key} AS {query};
