-- VERIFY lists the rows on which the Thing and its query differ.
VERIFY THING order_totals;

-- recomputes counts single orders; full_recomputes counts runs of the whole query.
SHOW THINGS \gx

-- The set followed the same writers.
VERIFY CELLS picking;
SHOW CELLS \gx
