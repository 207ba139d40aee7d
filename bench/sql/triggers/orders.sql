-- The other side of the join, which no workload times.
--
-- The triggers on lines take no lock on the order, so unlike a Thing they can miss an order that
-- another transaction is moving. That is how they are usually written, and it favours them.

CREATE FUNCTION order_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM take_from_group(OLD.salesman, count(*), sum(qty), sum(picked))
    FROM lines WHERE orderno = OLD.orderno;
    PERFORM add_to_group(NEW.salesman, count(*), sum(qty), sum(picked))
    FROM lines WHERE orderno = NEW.orderno;
    RETURN NULL;
END $$;

-- Deferred changes to lines must be counted under the orders that they were made against.
CREATE FUNCTION apply_deferred() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN NULL;
END $$;

CREATE TRIGGER changing BEFORE INSERT OR UPDATE OR DELETE ON orders
EXECUTE FUNCTION apply_deferred();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON orders
FOR EACH ROW EXECUTE FUNCTION order_changed();
