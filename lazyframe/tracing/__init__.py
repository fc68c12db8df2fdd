"""The public transforms, which run a Python function in a frame of their own."""
