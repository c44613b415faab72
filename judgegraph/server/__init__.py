"""`judgegraph serve`: an endpoint for every judge, and web pages to build and review them."""
