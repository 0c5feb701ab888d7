"""A whole run: choosing its cases, sharing them among workers and shrinking failures."""
