"""The colors of charts."""

POSITIVE = "#b4451f"  # points toward the event
NEGATIVE = "#1f66a8"
TEXT = "#1d2730"
GREY = "#5b6773"
LIGHT_GREY = "#dde2e7"
# Distinguishable with red-green color blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#b4451f", "#56b4e9", "#1d2730")
