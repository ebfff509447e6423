"""File, hashing, process and validation utilities. They import no other netsize package."""
