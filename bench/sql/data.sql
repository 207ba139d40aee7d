-- The room left in each page keeps updates HOT, so that the baseline is small and steady.
CREATE TABLE lines (
    id bigint NOT NULL,
    orderno int NOT NULL,
    wh int NOT NULL,
    qty int NOT NULL,
    picked int NOT NULL
) WITH (fillfactor = 85);
CREATE TABLE orders (orderno int NOT NULL, salesman int NOT NULL);

INSERT INTO orders SELECT n, 1 + n % 500 FROM generate_series(1, {lines} / 10) AS n;
INSERT INTO lines SELECT n, (n + 9) / 10, 1, 1 + n % 9, 0 FROM generate_series(1, {lines}) AS n;

ALTER TABLE orders ADD PRIMARY KEY (orderno);
ALTER TABLE lines ADD PRIMARY KEY (id);
CREATE INDEX ON lines (orderno);
