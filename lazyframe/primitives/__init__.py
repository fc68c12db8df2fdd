"""The operations that graphs are made of, each declared once with all of its rules."""
