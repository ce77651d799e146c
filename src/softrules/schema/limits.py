"""Size limits above which input is rejected. All are far above realistic use."""

MAX_COLUMNS = 100_000
MAX_CLASSES = 1_000
# On a feature's greatest finite magnitude, so that differences and slopes stay finite.
MIN_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE = 1e-302, 1e302
MAX_STREAMED_CATEGORIES = 1_000_000
MAX_LINE_BYTES = 16_000_000
MAX_MODEL_BYTES = 100_000_000
MAX_PARAMETER_DEPTH = 8
