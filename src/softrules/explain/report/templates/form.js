// Reads the what-if form and shows its result. The model's text is never inserted as HTML.

const MILLISECONDS_PER_DAY = 86400000;
const MAX_LISTED_CLASSES = 6;
const MAX_IMMEDIATE_SEARCH_MILLISECONDS = 60;
const getElement = (id) => document.getElementById(id);
const model = JSON.parse(getElement("model").textContent);
const { fields, scoredOutputs } = model;
const [inputs, sliders, remarks, checkboxes] = ["field", "slider", "remark", "fixed"]
  .map((prefix) => fields.map((_, i) => getElement(`${prefix}-${i}`)));
// Each field's parsed value or error. A value that the script writes is stored exactly, and not parsed back.
const fieldStates = [];

// A placeholder is {} for the next parameter, or {k} where a translation reorders them.
function formatMessage(key, ...parameters) {
  let next = 0;
  return model.messages[key].replace(/\{(\d?)\}/g, (_, k) => parameters[k || next++]);
}

const formatFixed = (number, digits) =>
  number.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const formatPoints = (points) => (points < 0 ? "" : "+") + formatFixed(points, Math.min(model.digits, 20));

function formatPercent(fraction) {
  if (fraction < 0.001) return "<0.1%";
  return fraction > 0.999 ? ">99.9%" : `${(100 * fraction).toFixed(1)}%`;
}

function formatOutput(output) {
  const digits = model.hasTargetUnits ? model.digits : 2 - Math.floor(Math.log10(Math.abs(output)));
  return formatFixed(output, Math.min(Math.max(digits, 0), 20));
}

function formatValue(value, i) {
  if (value === null) return formatMessage("missing");
  if (fields[i].kind === "number") return String(value);
  if (fields[i].kind === "date") {
    return new Date(Math.round(value * MILLISECONDS_PER_DAY)).toISOString().replace(/T00:00:00.000Z|\.\d+Z/, "");
  }
  const options = [...inputs[i].options];
  return (options.find((option) => option.value === String(value)) ?? options.at(-2)).text;
}

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function readField(i) {
  const [field, input] = [fields[i], inputs[i]];
  if (field.kind === "number") return { ...parseNumber(field, input.value), text: input.value.trim() };
  if (input.validity.badInput) return { error: "unreadable" };
  if (input.value === "") return { value: null };
  return { value: field.kind === "date" ? input.valueAsNumber / MILLISECONDS_PER_DAY : Number(input.value) };
}

function writeField(value, i) {
  const input = inputs[i];
  if (value !== null && fields[i].kind === "date") input.valueAsNumber = Math.round(value * MILLISECONDS_PER_DAY);
  else input.value = value ?? "";
  // The list omits rare categories and, if it is long, those that the page does not name.
  if (input.selectedIndex === -1) input.value = -1;
  fieldStates[i] = { value };
}

function showField({ value, error, parameters = [], text }, i) {
  const field = fields[i];
  const messages = error ? [formatMessage(error, ...parameters)] : [];
  if (!error && text && (value === null || Number(text) !== value)) messages.push(formatMessage("readAs", formatValue(value, i)));
  const isOutOfRange = value !== null && (value < field.low || value > field.high) && !field.codes.includes(value);
  if (isOutOfRange) messages.push(field.rangeWarning);
  remarks[i].textContent = messages.join(" ");
  remarks[i].className = `remark ${error ? "error" : isOutOfRange ? "outside" : ""}`;
  inputs[i].setAttribute("aria-invalid", Boolean(error));
  if (sliders[i] && !error && value !== null) sliders[i].value = field.moves.filter((move) => move < value).length;
}

function showProbabilities(probabilities, predicted) {
  const minListed = [...probabilities].sort((a, b) => b - a)[MAX_LISTED_CLASSES - 1] ?? 0;
  getElement("probabilities").replaceChildren(...probabilities.map((probability, k) => {
    const bar = createElement("i", `bar ${scoredOutputs.length === 1 && k === scoredOutputs[0] ? "up" : "down"}`);
    bar.style.width = `${55 * probability}%`;
    const label = createElement("span", "", model.classes[k]);
    const item = createElement("li", "", label, createElement("span", "", bar, ` ${formatPercent(probability)}`));
    item.dataset.probability = probability;
    item.hidden = probability < minListed && k !== predicted;
    return item;
  }));
}

function showPredictedValue(value, row) {
  Object.assign(getElement("prediction"), { textContent: formatOutput(value) }).dataset.value = value;
  if (!model.steps.high) return;
  const [low, high] = ["low", "high"].map((name) => row.evaluateNode(name)[0]);
  const textContent = formatMessage("interval", low ? formatOutput(low) : 0, formatOutput(high));
  Object.assign(Object.assign(getElement("detail"), { textContent }).dataset, { low, high });
}

// Lists each line's and rule's contribution to the score at `scoreIndex`.
function showContributions(values, row, scoreIndex) {
  const contributions = row.stages
    .flatMap(({ products, firings }) => products.map(({ id, points }, k) =>
      ({ id, firing: firings[k], points: points[scoreIndex] * firings[k] })))
    .filter(({ points }) => Math.abs(points) >= 0.5 * 10 ** -model.digits)
    .sort((a, b) => Math.abs(b.points) - Math.abs(a.points));
  getElement("steps").replaceChildren(...contributions.map(({ id, firing, points }) => {
    const i = model.lines[id];
    return createElement("tr", "",
      createElement("td", "id", id),
      createElement("td", "", model.rules[id] ?? `${fields[i].name} = ${formatValue(values[i], i)}`),
      createElement("td", "number", id in model.rules ? firing.toFixed(2) : ""),
      createElement("td", `number ${points > 0 ? "up" : "down"}`, formatPoints(points)));
  }));
  getElement("toward").textContent = model.headings[scoredOutputs[scoreIndex]];
  getElement("start").textContent = formatPoints(model.intercepts[scoreIndex]);
  getElement("total").textContent = formatPoints(row.evaluateNode("scores")[scoreIndex]);
}

let change;
let searchMilliseconds = 0;
let searchTimer;

function showChange(values) {
  const startTime = performance.now();
  change = findSmallestChange(model, values, checkboxes.map((checkbox) => checkbox.checked));
  searchMilliseconds = performance.now() - startTime;
  getElement("changes").replaceChildren(...(change ?? []).map(({ i, value }) =>
    createElement("li", "", `${fields[i].name}: ${formatValue(values[i], i)} → `, createElement("b", "", formatValue(value, i)))));
  getElement("changed").textContent = change
    ? formatMessage("becomes", model.classes[predictRow(model, applyMoves(values, change))])
    : formatMessage("noChange", model.search.maxColumns);
  getElement("apply").hidden = !change;
}

// A slow search is debounced, and its stale result is hidden meanwhile.
function scheduleSearch(values) {
  if (searchMilliseconds < MAX_IMMEDIATE_SEARCH_MILLISECONDS) return showChange(values);
  getElement("changes").replaceChildren();
  getElement("changed").textContent = "…";
  getElement("apply").hidden = true;
  searchTimer = setTimeout(showChange, 400, values);
}

function updateForm() {
  clearTimeout(searchTimer);
  fieldStates.forEach(showField);
  const hasError = fieldStates.some(({ error }) => error);
  getElement("unreadable").hidden = !hasError;
  document.querySelectorAll(".scored").forEach((section) => { section.hidden = hasError; });
  if (hasError) return;

  const values = fieldStates.map(({ value }) => value);
  const row = new RowEvaluator(model, values);
  const [prediction] = row.evaluateNode("prediction");
  showContributions(values, row, scoredOutputs.length === 1 ? 0 : prediction);
  if (!model.hasProbabilities) return showPredictedValue(prediction, row);
  getElement("prediction").textContent = model.classes[prediction];
  if (model.steps.credit_score) {
    getElement("detail").textContent = formatMessage("score", formatFixed(row.evaluateNode("credit_score")[0], 0));
  }
  showProbabilities(row.evaluateNode("outputs"), prediction);
  if (fields.length) scheduleSearch(values);
}

fields.forEach(({ start, moves }, i) => {
  writeField(start, i);
  inputs[i].addEventListener("input", () => { fieldStates[i] = readField(i); });
  // An incomplete date raises no input event.
  if (fields[i].kind === "date") inputs[i].addEventListener("keyup", () => { fieldStates[i] = readField(i); updateForm(); });
  sliders[i]?.addEventListener("input", () => writeField(moves[sliders[i].value] ?? start, i));
});
getElement("example")?.addEventListener("input", (event) => model.examples[event.target.value].forEach(writeField));
getElement("apply")?.addEventListener("click", () => {
  change.forEach(({ i, value }) => writeField(value, i));
  updateForm();
});
document.forms[0].addEventListener("input", updateForm);
document.forms[0].addEventListener("submit", (event) => event.preventDefault());
updateForm();
