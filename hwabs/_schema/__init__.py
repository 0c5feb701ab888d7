"""What an op is made of: its arrays, its cases and the errors that it allows."""
