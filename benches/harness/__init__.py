"""Measures procman beside other process managers. Start it with `benches/run`."""
