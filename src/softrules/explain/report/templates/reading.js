// Parses a typed number as the library parses a cell. Ambiguous text is rejected, not guessed.

function parseWithSeparators(text, decimal, thousands) {
  const grouped = `[1-9]\\d{0,2}(?:[${thousands} '’]\\d{3})+`;
  const pattern = `^[-+]?(?:(?:\\d+|${grouped})(?:[${decimal}]\\d*)?|[${decimal}]\\d+)(?:[eE][-+]?\\d+)?$`;
  if (!new RegExp(pattern).test(text)) return NaN;
  return Number(text.replace(new RegExp(`[${thousands} '’]`, "g"), "").replace(",", "."));
}

// Returns the `value`, which is null if missing, or the key of an `error` message and its `parameters`.
function parseNumber(field, rawText) {
  // Only full-width forms and spaces are normalized, because a superscript is not a digit.
  let text = rawText.replace(/[\uff01-\uff5e\s]/g, (char) => char.normalize("NFKC")).trim().replace(/^[−–]/, "-");
  if (text === "") return { value: null };
  const hasUnit = field.unit !== "" && (text.startsWith(field.unit) || text.endsWith(field.unit));
  if (hasUnit) text = text.replace(field.unit, "").trim();

  const [withPoint, withComma] = [parseWithSeparators(text, ".", ","), parseWithSeparators(text, ",", ".")];
  // The page itself writes 1,200 with a thousands separator, so only a decimal point is assumed.
  const isPointAssumed = field.decimal === "." || (field.decimal === "" && !text.includes(","));
  if (Math.abs(withPoint - withComma) > 0 && !isPointAssumed) return { error: "ambiguous", parameters: [withPoint, withComma] };
  const value = Number.isNaN(withPoint) ? withComma : withPoint;
  if (!Number.isFinite(value)) return { error: "unreadable" };
  const isSmall = Math.abs(value) <= Math.max(1, Math.abs(field.low) / 50, Math.abs(field.high) / 50);
  if (field.unit === "%" && !hasUnit && isSmall && value % 1) return { error: "fraction" };
  return { value: field.missing.includes(value) ? null : value };
}
