"""Recipe comparison."""
