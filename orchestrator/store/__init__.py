"""All SQL. Table classes and connections stay in here; values go out."""
