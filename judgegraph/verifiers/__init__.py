"""Ways to check an answer's claims against its contexts."""
