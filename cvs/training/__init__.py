"""Training runs across nodes, and the verdict on their step logs."""
