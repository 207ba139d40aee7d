-- Each job adds its number to `results`.
CREATE TABLE results (n int NOT NULL, at timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE TABLE commits (n int NOT NULL, at timestamptz NOT NULL DEFAULT clock_timestamp());
