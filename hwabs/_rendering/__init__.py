"""What draws plans, profiles and reports: as text, as pages and as traces."""
