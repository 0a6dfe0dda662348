"""From tables to models: reading, column types, encoding, tuning and honest scores."""
