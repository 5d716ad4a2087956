"""One module for each outside tool: build its command, parse its output. No I/O."""
