"""All SQL: the tables, their migrations, and a repository for each kind of record."""
