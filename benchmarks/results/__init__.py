"""What a run found: its types, results.json, and the tables that are made from it."""
