"""Reading a fitted model's structure, as a function of the stored bits."""
