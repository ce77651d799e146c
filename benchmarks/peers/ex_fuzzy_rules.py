"""ex-fuzzy's FuzzyRulesClassifier: mined rules, chosen by a genetic search, with a weight each."""

from ex_fuzzy import FuzzyRulesClassifier

from benchmarks.peers.common import ModelSize, add_preprocessing


def make_classifier(n_threads):
    return add_preprocessing(FuzzyRulesClassifier(runner=n_threads, random_state=0))


def measure_size(model):
    rules = model[-1].rule_base_.get_rules()
    conditions = sum(term >= 0 for rule in rules for term in rule.antecedents)
    return ModelSize(len(rules), conditions, len(rules))
