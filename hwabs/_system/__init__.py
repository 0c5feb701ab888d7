"""What hwabs needs of the operating system: memory, cores, forks and signals."""
