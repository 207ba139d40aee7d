CREATE TABLE users (id int, email text, site text, role text, code text, name text, age int);
