CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, dollars REAL NOT NULL);
INSERT INTO products (name, dollars) VALUES
  ('Kettle, steel', 39), ('Teapot, glass', 24.5), ('Mug, stoneware', 9), ('Strainer', 4.25);
CREATE TABLE prices (product INTEGER, currency TEXT, amount REAL, PRIMARY KEY (product, currency));
