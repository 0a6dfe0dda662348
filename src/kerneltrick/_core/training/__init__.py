"""From data to a fitted machine. `trainer.train` is the way in."""
