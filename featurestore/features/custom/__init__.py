"""Features that users write, as `features/NAME.sql` or `.py`: read, tried out and replayed."""
