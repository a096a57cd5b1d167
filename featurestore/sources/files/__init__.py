"""A file as a table of cells: its format, header, columns and numbers."""
