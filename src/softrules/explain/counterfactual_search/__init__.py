"""The search for counterfactuals: candidate moves, a beam search over them, and decoding."""
