"""Tables to bits."""
