"""The one model call, and what it is made of."""
