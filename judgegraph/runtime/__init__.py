"""What judges need from the process: an event loop, hashes, imports and redaction."""
