"""What clip models take from a clip: its footage, its flow, its poses, and views of those."""
