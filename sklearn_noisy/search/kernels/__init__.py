"""The compiled loops that test parities, and the data that they work on."""
