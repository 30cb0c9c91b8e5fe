"""What a search should do next, what that costs, and what it proves."""
