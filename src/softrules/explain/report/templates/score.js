// Evaluates the model's expression tree for one row. A node gives an array of numbers, and is a
// number, the name of a step, or [kind, ...fields]. An input is a number, a category code or null.
"use strict";

const computeSum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const computeMax = (numbers) => Math.max(...numbers);
const maskElement = (numbers, index, fill) => numbers.map((x, i) => (i === index ? fill : x));

const FACTORS = {
  piecewise({ knots }, x) {
    const next = knots.findIndex((knot) => x < knot[0]);
    if (next <= 0) return knots.at(next)[1];
    const start = knots[next - 1];
    const end = knots[next];
    return start[1] + (end[1] - start[1]) * ((x - start[0]) / (end[0] - start[0]));
  },
  lookup: (factor, code) => (factor.table ??= new Map(factor.entries)).get(code) ?? factor.default,
  gaussian: ({ terms }, x) =>
    terms.reduce((union, term) => union + (1 - union) * Math.exp(-0.5 * ((x - term[0]) / term[1]) ** 2), 0),
};

// An operand of one element is broadcast. The search calls this often, so it avoids spread syntax.
const vectorizeOperator = (operator) => (row, first, second, third) => {
  const a = row.evaluateNode(first);
  const b = second === undefined ? a : row.evaluateNode(second);
  const c = third === undefined ? a : row.evaluateNode(third);
  const result = new Array(Math.max(a.length, b.length, c.length));
  for (let i = 0; i < result.length; i++) result[i] = operator(a[i % a.length], b[i % b.length], c[i % c.length]);
  return result;
};

const NODES = {
  add: vectorizeOperator((a, b) => a + b),
  subtract: vectorizeOperator((a, b) => a - b),
  multiply: vectorizeOperator((a, b) => a * b),
  divide: vectorizeOperator((a, b) => a / b),
  exp: vectorizeOperator(Math.exp),
  log: vectorizeOperator(Math.log),
  at_least: vectorizeOperator((a, b) => a >= b),
  where: vectorizeOperator((condition, a, b) => (condition ? a : b)),
  element: (row, operand, index) => [row.evaluateNode(operand)[index]],
  sum: (row, operand, excluded) => [computeSum(maskElement(row.evaluateNode(operand), excluded, 0))],
  max: (row, operand, excluded) => [computeMax(maskElement(row.evaluateNode(operand), excluded, -Infinity))],
  argmax(row, operand, excluded) {
    const x = maskElement(row.evaluateNode(operand), excluded, -Infinity);
    return [x.indexOf(computeMax(x))];
  },
  linear(row, operand, matrix) {
    const x = row.evaluateNode(operand);
    return matrix.map((weights) => weights.reduce((total, weight, i) => total + weight * x[i], 0));
  },
  products(row, products, factors, shiftedFields, shifts) {
    const inputs = row.inputs.slice();
    const offsets = shifts && row.evaluateNode(shifts);
    shiftedFields.forEach((i, k) => { if (inputs[i] !== null) inputs[i] += offsets[k]; });
    const values = factors.map((factor) => {
      const evaluateFactor = getEvaluator(FACTORS, factor.kind);
      const x = inputs[factor.variable];
      return x === null ? factor.missing : evaluateFactor(factor, x);
    });
    const firings = products.map((product) => product.factors.reduce((firing, k) => firing * values[k], 1));
    row.stages.push({ products, firings });
    return firings;
  },
  total(row, start, stage) {
    const totals = row.evaluateNode(start).slice();
    const products = row.steps[stage][1];
    row.evaluateNode(stage).forEach((firing, k) => {
      for (let s = 0; s < totals.length; s++) totals[s] += products[k].points[s] * firing;
    });
    return totals;
  },
};

function getEvaluator(evaluators, kind) {
  if (evaluators[kind] === undefined) throw new Error(`The form cannot evaluate the node '${kind}'`);
  return evaluators[kind];
}

// Evaluates each step at most once. `stages` collects the products that it has computed.
class RowEvaluator {
  constructor({ steps, bounds }, values) {
    this.steps = steps;
    this.inputs = values.map((x, i) => (bounds[i] && x !== null ? Math.min(Math.max(x, bounds[i][0]), bounds[i][1]) : x));
    this.results = new Map();
    this.stages = [];
  }

  evaluateNode(node) {
    if (typeof node === "number") return [node];
    if (typeof node === "string") {
      if (!this.results.has(node)) this.results.set(node, this.evaluateNode(this.steps[node]));
      return this.results.get(node);
    }
    if (node[0] === "constant") return node.slice(1);
    return getEvaluator(NODES, node[0])(this, node[1], node[2], node[3], node[4]);
  }
}

const predictRow = (model, values) => new RowEvaluator(model, values).evaluateNode("prediction")[0];
