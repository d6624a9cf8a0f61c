"""A match's figures, and the report that shows them."""
