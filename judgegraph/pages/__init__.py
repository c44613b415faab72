"""HTML for verdicts and runs. It needs no web server."""
