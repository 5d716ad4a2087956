"""The web console: pages over the commands and results.json."""
