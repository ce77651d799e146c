import random

import pytest

from softrules.model.category_order import find_natural_order
from softrules.model.structure import Variable


def sort_names(names, **fields):
    return [names[k] for k in find_natural_order(Variable("x", "category", names, **fields))]


@pytest.mark.parametrize(
    "text",
    [
        "-3|-1|0|2|10|10.5",
        "under 10|10-19|20-29|100+|unknown",
        "<=20|20-50|>50",
        "<0|0<=X<200|>=200|no checking",
        "(-inf, 5]|(5, 10]|(10, inf)",
        "(-10, -5]|(-5, 0]|(0, 5]",
        "Under 2,600|2,600 to 5,200|10,400 to 15,600|Above 36,400|Refused",
        "$500 - $999|$1,000 - $4,999|$5k-$10k|$10k+",
        "< 1 year|1 year|2 years|10+ years",
        "2 weeks|6 months|1-2 years|5 years",
        "none|1|2-3|4 or more",
        "0|I|II|IIIa|IIIb|IV|IX|X",
        "Stage I|Stage II|Stage IV|Stage IX",
        "A|B|C|D",
        "2|4|more",
        "low|high|unknown",
        "A1|A2|A10|B1|C3",
        "AAA|AA+|A|BBB-|B",
        "low|med|high|vhigh",
        "Very_Poor|Fair|Below_Average|Good|Excellent",
        "low risk|medium risk|high risk|not assessed",
        "none|mild|moderate|severe",
        "Strongly disagree|Disagree|Neutral|Agree|Strongly agree",
        "XS|S|M|L|XL",
        "Mon|Tue|Wed|Thu|Fri|Sat|Sun",
        "January|April|May|August|December",
        "2019-11|2020-01|2020-10",
        "低|中|高",
        "星期一|星期二|星期三|星期日",
        "18岁以下|18-30岁|60岁以上",
    ],
)
def test_scale_is_sorted_ascending(text):
    expected = text.split("|")
    assert sort_names(tuple(random.Random(0).sample(expected, len(expected)))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "no|yes",
        "A|C|G|T",
        "f|m",
        "Monthly plan|One year|Two year",
        "1Fam|2fmCon|Duplex|Twnhs|TwnhsE",
        "May|Ann|Joe",
        "x",
        "",
    ],
)
def test_nominal_categories_have_no_order(text):
    assert sort_names(tuple(text.split("|"))) == []


def test_declared_order_overrides_names_and_rare_categories_do_not_choose_the_scale():
    assert sort_names(("high", "low"), order=(0, 1)) == ["high", "low"]
    names = ("Ann", "Bob", "Cy", "high", "low")
    assert sort_names(names, rare=(0, 1, 2))[:2] == ["low", "high"]
