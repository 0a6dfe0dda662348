"""What was learned: support vectors, decision values, votes and probabilities."""
