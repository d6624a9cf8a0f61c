"""Following a list of live streams, and reporting what they show."""
