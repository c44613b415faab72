"""The databases that a store can be in, and what differs between them."""
