-- The first two are the usual short patterns, which let more through than the rules do.
ALTER TABLE users
    ADD CHECK (email ~ '^[^@\s]+@[^@\s]+\.[^@\s]+$'),
    ADD CHECK (site ~ '^https?://[^/\s]+\S*$'),
    ADD CHECK (role IN ('admin', 'editor', 'reader')),
    ADD CHECK (code ~ '^[a-z]{3}-\d+$'),
    ADD CHECK (name IS NOT NULL AND char_length(name) BETWEEN 1 AND 50),
    ADD CHECK (age BETWEEN 0 AND 150);
