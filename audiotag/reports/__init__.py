"""`audiotag report`: pools saved runs, and says which system is better. Needs no torch."""
