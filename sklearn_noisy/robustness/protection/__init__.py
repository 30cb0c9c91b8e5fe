"""Protecting the bits that matter: the allocator, its plans and a simulated store."""
