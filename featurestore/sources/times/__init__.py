"""Written times as instants: their spellings, clocks and cadence."""
