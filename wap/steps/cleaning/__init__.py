"""The search for a recipe, and for updated assertions."""
