"""Makes timelines of long videos, writes them in other formats and cuts them into clips."""
