"""Recipe schemas and the recipe loader."""
