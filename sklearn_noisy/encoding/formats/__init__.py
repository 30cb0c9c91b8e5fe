"""How values are stored as bits."""
