\set line random(1, {lines})
UPDATE lines SET picked = picked + 1 WHERE id = :line;
