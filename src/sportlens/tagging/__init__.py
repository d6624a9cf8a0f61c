"""What the review page keeps and does: the table of tags, the proposals, and learning."""
