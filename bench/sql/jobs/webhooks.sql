CREATE TABLE parcels (id int NOT NULL, is_packed boolean NOT NULL);
CREATE CELLS packing ON parcels KEY id (items COUNT, packed BIT ALL is_packed)
  ON RISE packed NOTIFY '{origin}/parcels/{{key}}';
