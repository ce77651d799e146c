"""Classical Takagi-Sugeno-Kang classifiers, and their Mamdani-Larsen and generalised forms."""
