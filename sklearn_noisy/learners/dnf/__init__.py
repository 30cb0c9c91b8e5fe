"""The label as a short OR of ANDs."""
