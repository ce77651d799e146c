// Finds the smallest change that alters the prediction, as the library's beam search does.
// A move sets field `i` to the `value` at `index` of its `moves`. A set has at most one move per field.

function listMoves(field, i, current) {
  const isContinuous = field.kind !== "category" && current !== null && !field.codes.includes(current);
  const computeSize = (value) => (isContinuous ? Math.abs(value - current) / field.spread : 1);
  return field.moves
    .map((value, index) => ({ i, index, value, isContinuous, size: computeSize(value) }))
    .filter(({ value }) => value !== current);
}

function removeDuplicates(items, getKey) {
  const seen = new Set();
  return items.filter((item) => !seen.has(getKey(item)) && seen.add(getKey(item)));
}

const applyMoves = (values, set) => Object.assign([...values], Object.fromEntries(set.map(({ i, value }) => [i, value])));
const computeSetSize = (set) => computeSum(set.map(({ size }) => size ** 2));
const selectSmallest = (trials) => trials.filter(({ margin }) => margin > 0)
  .sort((a, b) => computeSetSize(a.set) - computeSetSize(b.set) || a.margin - b.margin)[0];

// Shrinks all moves of `trial` together, so that none stays extreme, and then each one alone.
function backtrackTrial(trial, values, moves, evaluateSet, stepCount) {
  const initialSet = trial.set;
  for (let step = stepCount - 1; step >= 0; step--) {
    const candidate = evaluateSet(initialSet.map((move) => {
      if (!move.isContinuous) return move;
      const current = values[move.i];
      const path = moves[move.i].filter(({ value }) => value > current === move.value > current);
      const start = path.at(move.value > current ? 0 : -1).index;
      return path.find(({ index }) => index === start + Math.floor(((move.index - start) * step) / stepCount));
    }));
    if (candidate.margin > 0) trial = candidate;
  }
  initialSet.forEach((_, k) => {
    const { i, size } = trial.set[k];
    const alternatives = moves[i].filter((move) => move.size <= size);
    trial = selectSmallest(alternatives.map((move) => evaluateSet(Object.assign([...trial.set], { [k]: move }))));
  });
  return trial;
}

// Returns the set of moves, or undefined if none is found.
function findSmallestChange(model, values, isFixed) {
  const { beamWidth, maxRefinedSets, backtrackStepCount, minMargin, maxColumns } = model.search;
  const predicted = predictRow(model, values);
  const moves = model.fields.map((field, i) => (isFixed[i] ? [] : listMoves(field, i, values[i])));
  const isBreakpoint = ({ i, index }) => model.fields[i].isBreakpoint[index];
  const breakpoints = moves.flat().filter(isBreakpoint);
  const evaluateSet = (set) => {
    const scores = new RowEvaluator(model, applyMoves(values, set)).evaluateNode("decision_scores");
    return { set, margin: computeMax(maskElement(scores, predicted, -Infinity)) - scores[predicted] - minMargin };
  };

  let trials = moves.flat().map((move) => evaluateSet([move]));
  for (let depth = 1; ; depth++) {
    trials.sort((a, b) => b.margin - a.margin);
    const successes = trials.filter(({ margin }) => margin > 0);
    if (successes.length && depth === 1) return selectSmallest(successes).set;
    if (successes.length) {
      const best = removeDuplicates(successes, ({ set }) => set.map(({ i }) => i).join()).slice(0, maxRefinedSets);
      return selectSmallest(best.map((trial) => backtrackTrial(trial, values, moves, evaluateSet, backtrackStepCount))).set;
    }
    if (depth === maxColumns) return undefined;
    const sets = trials.filter(({ set }) => set.every(isBreakpoint)).slice(0, beamWidth).flatMap(({ set }) =>
      breakpoints.filter(({ i }) => set.every((move) => move.i !== i)).map((move) => [...set, move].sort((a, b) => a.i - b.i)));
    trials = removeDuplicates(sets, (set) => set.map(({ i, index }) => `${i}:${index}`).join()).map(evaluateSet);
  }
}
