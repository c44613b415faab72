"""Reading a trace from the formats in which runs are saved."""
