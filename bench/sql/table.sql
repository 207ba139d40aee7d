CREATE TABLE summary AS {query};
ALTER TABLE summary ADD PRIMARY KEY ({key});
