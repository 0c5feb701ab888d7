"""From plugins to the table that calls are dispatched from."""
