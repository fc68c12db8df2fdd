"""Mathematical functions, written once as expressions for every back end."""
