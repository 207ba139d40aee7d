CREATE CELLS picking ON lines KEY orderno (
    lines COUNT,
    done COUNT WHEN picked >= qty,
    ready BIT ALL picked >= qty
);
