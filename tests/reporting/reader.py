"""An independent evaluator of the printed page. It imports nothing from the package."""

import json
import math
import re
from collections import Counter
from itertools import pairwise

import pandas as pd

VALUE = r"\d{4}-\d\d-\d\d(?: [\d:.]+)?|-?\d(?:[\d.]|,(?=\d))*(?:e[-+]\d+)?"
POINTS = r"[-+]?[\d.,]*\d(?:e[-+]\d+)?(?: \(×\S+\))?"


def compute_probabilities(page, row, classes):
    """Return the probability of each of `classes` for `row`, a mapping from column to value."""
    totals = ParsedPage(page).compute_totals(row)
    odds = [math.exp(totals.get(str(label), 0.0) - max(0, *totals.values())) for label in classes]
    return [value / sum(odds) for value in odds]


def compute_prediction(page, row):
    """Return a regressor's prediction for `row`."""
    total = ParsedPage(page).compute_totals(row)[None]
    total = max(total, 0) if "or 0 if that is negative" in page else total
    return math.exp(total) if "Prediction = exp(total)" in page else total


def compute_credit_score(page, row):
    """Return the score by the page's rounded credit points."""
    model, scaled = page.split("\n\nScore: ")
    return ParsedPage(scaled.split("\n", 1)[1] + "\n\n" + model.split("\n\n")[-1]).compute_totals(
        row
    )[None]


class ParsedPage:
    def __init__(self, text):
        # Quoted names are replaced by placeholders, so that only the page's grammar remains.
        self.quoted = []
        text = re.sub(r'"(?:\\.|[^"\\])*"', self._store_quoted, text.split("\n\nScore: ")[0])
        heading, *blocks, notes = text.split("\n\n")
        heading, notes = _join_wrapped_lines(heading), _join_wrapped_lines(notes)
        event_match = re.search(r"points toward (\S+)\. Start", heading)
        self.event = event_match and self.parse_name(event_match[1])
        start = re.search(rf"[Ss]tart at ({POINTS})", heading)
        self.intercept = self.parse_points(start[1] if start else heading.splitlines()[1])
        self.values = {
            self.parse_name(name): items
            for name, items in _parse_note(notes, "level beyond").items()
        }
        self.lines, self.rules = [], []
        self.parse_tables(blocks, notes)

    def parse_tables(self, blocks, notes):
        for block in blocks:
            title, body = block.split("\n", 1)
            if title.endswith("column and values"):
                for entry in re.split(r"(?m)^ ?\d+[* ] ", body)[1:]:
                    self.lines += self.parse_class_table(entry)
            elif title.split()[1] == "column":
                entries = re.findall(
                    r"(?m)^ ?\d+[* ] (\S.*?)(?:  +|\n +)(.*)", _join_wrapped_lines(body)
                )
                for name, text in entries:
                    pattern = rf"(.*?)(?: →|:)? ({POINTS})"
                    cells = [re.fullmatch(pattern, x) for x in text.split(" · ") if x != "0"]
                    self.lines.append((name, self.event, [cell.groups() for cell in cells]))
            else:
                pattern = rf"(?m)^ *\d+ +(?:({POINTS}) +)?\S+%  (?:IF (.*?)|ALWAYS)(?: → (.*))?$"
                self.rules = re.findall(pattern, _join_wrapped_lines(body))

    def parse_class_table(self, text):
        """Return (column, class, cells) for each class. Classes are the labels that end in ":"."""
        name, body = re.fullmatch(r"(?s)(.*?)(?:  |\n|$)(.*)", _join_wrapped_lines(text)).groups()
        cells, header = {}, None
        for row in filter(str.strip, body.splitlines()):
            titles = re.split("  +", row.strip())
            # A row's label starts at the margin, and a header starts further right.
            if header is None or row.startswith(" " * 5):
                header = titles
                continue
            label, *numbers = row.strip().rsplit(None, len(header))
            for title, points in zip(header, numbers, strict=True):
                class_, value = (label, title) if label.endswith(":") else (title, label)
                cells.setdefault(self.parse_name(class_[:-1]), []).append((value, points))
        return [(name, class_, items) for class_, items in cells.items()]

    def _store_quoted(self, match):
        self.quoted.append(json.loads(match[0]))
        return f"\0{len(self.quoted) - 1}\0"

    def parse_name(self, text):
        return self.quoted[int(text.strip("\0"))] if text.startswith("\0") else text

    def parse_points(self, text):
        if re.fullmatch(POINTS, text):
            return {self.event: _to_number(text)}
        pairs = (pair.rsplit(" ", 1) for pair in text.split(", "))
        return {self.parse_name(label.removesuffix(":")): _to_number(x) for label, x in pairs}

    def compute_totals(self, row):
        contributions = list(self.intercept.items())
        for name, label_key, cells in self.lines:
            contributions.append((label_key, self.evaluate_line(cells, row[self.parse_name(name)])))
        for points, text, by_class in self.rules:
            conditions = text.split(" AND ") if text else []
            firing = math.prod(self.evaluate_condition(c, row) for c in conditions)
            contributions += [
                (label_key, p * firing)
                for label_key, p in self.parse_points(points or by_class).items()
            ]
        return {
            label_key: sum(p for o, p in contributions if o == label_key)
            for label_key, _ in contributions
        }

    def evaluate_line(self, cells, value):
        points_by_label = {label: _to_number(points) for label, points in cells}
        missing_points = points_by_label.pop("missing", 0.0)
        if pd.isna(value):
            return missing_points
        for label, points in points_by_label.items():
            if _to_category(value) in map(self.parse_name, label.split(", ")):
                return points
        if isinstance(value, str | bool):
            return 0.0
        knots = []
        codes = {_to_number(x[8:]): p for x, p in points_by_label.items() if x[:8] == "exactly "}
        for label, points in points_by_label.items():
            pattern = rf"(?:^|\()(?:up to |exactly )?({VALUE})(?: to ({VALUE})| or \w+)?\)?$"
            if match := re.search(pattern, label):
                knots += [(_to_number(bound), points) for bound in match.groups() if bound]
        if codes and _to_number(value) not in codes:
            regular = [knot for knot in knots if knot[0] not in codes]
            is_open = "any other value" in points_by_label
            if is_open:
                regular = [(_to_number(value), points_by_label["any other value"])]
            labels, number = " · ".join(points_by_label), _to_number(value)
            # An open range holds up to the outermost code, beyond which that code's points hold.
            first, *_, last = 2 * list(points_by_label)
            is_below = first[:8] == "exactly " and number < min(codes)
            is_above = last[:8] == "exactly " and number > max(codes)
            if is_below or is_above:
                return points_by_label[first if is_below else last]
            is_open |= number < regular[0][0] and "up to " in labels
            is_open |= number > regular[-1][0] and " or more" in labels
            knots = regular if is_open else knots
        return _interpolate_knots(knots, value) if knots else 0.0

    def evaluate_condition(self, condition, row):
        name, predicate = condition.split(" is ", 1)
        core, imputed = re.fullmatch(r"(.*?)(?: \(missing fits (\S+)\))?", predicate).groups()
        name, core = self.parse_name(name), core.removesuffix(" (or missing)")
        value = row[name]
        if pd.isna(value):
            is_member = predicate.endswith(" (or missing)") or core == "missing"
            return 1.0 if is_member else float(imputed or 0)
        return self.compute_membership(name, core, value)

    def compute_membership(self, name, core, value):
        if core in ("missing", "known"):
            return float(core == "known")
        if shapes := re.findall(r"\(([^()]*; fully [^()]*)\)", core):
            return sum(_interpolate_knots(_parse_knots(shape), value) for shape in shapes)
        if name in self.values:
            return _interpolate_knots(
                [(v, float(_is_member(v, core))) for v in self.values[name]], value
            )
        if not isinstance(value, str) and re.match("at most|at least|from", core):
            return float(_is_member(value, core))
        negated = re.fullmatch("(?:not|none of) (.*)", core)
        names = map(self.parse_name, re.split(", | or ", negated[1] if negated else core))
        return float((_to_category(value) in names) != bool(negated))


class ParsedRuleBase(ParsedPage):
    def parse_tables(self, blocks, notes):
        self.terms, self.ranges, self.layers = {}, _parse_note(notes, "its range"), [([], [])]
        for row in _join_wrapped_lines("\n".join(blocks)).splitlines():
            if match := re.fullmatch(r"[\d.*]+ +(?:IF (.*)|ALWAYS) THEN (.*?)(?: · (.*))?", row):
                self.layers[-1][0].append(match.groups())
            elif match := re.fullmatch(r"Layer \d+ adds to (.*): (.*)", row):
                self.layers[-1][1].append((match[1], re.findall(r"(\S+) × (s\d+)", match[2])))
            elif re.fullmatch(r"Layer \d+", row):
                self.layers.append(([], []))
            elif match := re.fullmatch(r"(.*?)  +(.*?)  +(\w+)\((.*)\)", row):
                name, term = self.parse_name(match[1]), self.parse_name(match[2])
                self.terms.setdefault(name, {})[term] = match[3], match[4].split(", ")

    def compute_totals(self, row):
        totals, row = Counter(self.intercept), dict(row)
        for name, (low, high) in self.ranges.items():
            if not pd.isna(value := row[self.parse_name(name)]):
                row[self.parse_name(name)] = min(max(_to_number(value), low), high)
        inputs = row
        for rules, shifts in self.layers:
            sums = Counter()
            for text, points, weights in rules:
                conditions = text.split(" AND ") if text else []
                firing = math.prod(self.evaluate_condition(c, inputs) for c in conditions)
                totals.update({k: firing * x for k, x in self.parse_points(points).items()})
                sums.update({k: firing * x for k, x in self.parse_points(weights or "0").items()})
            inputs = dict(row)
            for name, factors in shifts:
                if not pd.isna(value := row[self.parse_name(name)]):
                    shift = sum(float(factor) * sums[key] for factor, key in factors)
                    inputs[self.parse_name(name)] = _to_number(value) + shift
        return totals

    def compute_membership(self, name, core, value):
        if name not in self.terms or core in ("missing", "known"):
            return super().compute_membership(name, core, value)
        terms = map(self.parse_name, re.split(", | or ", core))
        return 1 - math.prod(1 - _evaluate_term(*self.terms[name][x], value) for x in terms)


def _evaluate_term(shape, arguments, value):
    if shape == "piecewise":
        pairs = (argument.split(": ") for argument in arguments)
        return _interpolate_knots([(_to_number(x), float(y)) for x, y in pairs], value)
    numbers = list(map(_to_number, arguments))
    if shape == "gaussian":
        return math.exp(-((_to_number(value) - numbers[0]) ** 2) / (2 * numbers[1] ** 2))
    heights = {"rising": (0, 1), "falling": (1, 0), "triangle": (0, 1, 0)}.get(shape, (0, 1, 1, 0))
    return _interpolate_knots(list(zip(numbers, heights, strict=True)), value)


def _join_wrapped_lines(text):
    return re.sub(r"(?<=[·,])\n +|\n +(?=AND |THEN |→ )", " ", text)


def _parse_note(notes, prefix):
    """Parse the lists of a note such as "...: a (1, 2) · b (0, 1)"."""
    match = re.search(f"{prefix}: (.*)", notes)
    items = (item[:-1].rsplit(" (", 1) for item in match[1].split(" · ")) if match else ()
    return {name: [_to_number(number) for number in numbers.split(", ")] for name, numbers in items}


def _to_category(value):
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _to_number(value):
    if isinstance(value, str) and not re.match(r"\d{4}-\d\d-", value):
        return float(value.split(" ")[0].replace(",", ""))
    if isinstance(value, str | pd.Timestamp):
        return pd.Timestamp(value).timestamp() / 86_400
    return float(value)


def _parse_knots(shape):
    numbers = [_to_number(number) for number in re.findall(VALUE, shape)]
    if shape.startswith("from"):
        return [(numbers[0], 0), (numbers[1], 1)]
    if shape.startswith("up to"):
        return [(numbers[1], 1), (numbers[0], 0)]
    return [(numbers[0], 0), *((number, 1) for number in numbers[2:]), (numbers[1], 0)]


def _is_member(value, predicate):
    numbers = [_to_number(number) for number in re.findall(VALUE, predicate)]
    if predicate.startswith("at most"):
        return value <= numbers[0]
    if predicate.startswith("at least"):
        return value >= numbers[0]
    return numbers[0] <= value <= numbers[1] if predicate.startswith("from") else value in numbers


def _interpolate_knots(knots, value):
    value = _to_number(value)
    for (start, y0), (end, y1) in pairwise(knots):
        if start < value <= end:
            return y0 + (y1 - y0) * (value - start) / (end - start)
    return knots[0][1] if value <= knots[0][0] else knots[-1][1]
