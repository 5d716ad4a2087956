"""--baseline: a drop against an earlier run fails the check."""
