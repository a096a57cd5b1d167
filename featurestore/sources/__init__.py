"""Files, databases and services, read into rows of name, measure, time and value.

`reading` takes a file through these steps:

- `files/` opens it as a table of cells, and `records` picks the source's rows and columns.
- `values` reads the numbers and names, and `instants` the times, with the help of `times/`.
- `lengths` says how long each row lasts, and `duplicates` leaves one value for each time.
- `meters/` adds up registers and turns running totals into energy.

`remote/` copies a database's rows or a download into such a file. `services/` asks for weather.
"""
