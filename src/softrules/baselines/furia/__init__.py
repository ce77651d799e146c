"""FURIA, the fuzzy unordered rule induction algorithm of Hühn and Hüllermeier (2009)."""
