"""The search learner: a line per column, and the rules that are significant given the lines."""
