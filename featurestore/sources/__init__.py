"""Files and services, read into rows of name, measure, time and value."""
