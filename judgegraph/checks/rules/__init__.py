"""Rules of text quality. Each is linear in the text, and none quotes it."""
