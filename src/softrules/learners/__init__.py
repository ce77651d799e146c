"""The two learners. Each fits a `RuleBase` to a `Dataset`."""
