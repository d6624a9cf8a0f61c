"""Makes timelines of long videos with models of images and of clips."""
