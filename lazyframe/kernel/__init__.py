"""The loop IR that every back end renders, its index arithmetic, and math written in it."""
