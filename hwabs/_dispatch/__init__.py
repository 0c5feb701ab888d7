"""From a call to its kernel: choosing it, and getting the arrays there and back."""
