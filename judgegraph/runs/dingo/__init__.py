"""Running a Dingo configuration, and writing results in the files of Dingo."""
