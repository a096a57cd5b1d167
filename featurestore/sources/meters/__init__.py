"""What is particular to meters: their file standards, registers and running totals."""
