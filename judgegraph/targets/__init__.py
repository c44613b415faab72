"""Running the application that is judged, and recording what it does."""
