// Works out what a change will do, so that it can show before the server has answered.
// A change is as the server takes it, but has whole proposals in `closed` and `reopened`.
import { nameKey } from "./common.js";
import { hasValue, valueOf, withValues } from "./tags.js";

export const isSameValue = ([field, name], [otherField, otherName]) => field === otherField && nameKey(name) === nameKey(otherName);

// What cannot be reversed here, such as a renaming, shows when the server has undone it.
export function inverse({ edits, closed, reopened, add_values, drop_values }) {
  return {
    edits: edits?.map(([before, after]) => [after, before]).reverse(),
    closed: reopened, reopened: closed,
    add_values: drop_values, drop_values: add_values,
  };
}

// Only what differs between `before` and `after` is written, as on the server.
function edited(tag, before, after) {
  const fields = Object.keys({ ...before.values, ...after.values }).filter((field) => valueOf(before, field) !== valueOf(after, field));
  const times = ["start", "end"].filter((edge) => before[edge] !== after[edge]).map((edge) => [edge, after[edge]]);
  return withValues({ ...tag, ...Object.fromEntries(times) }, Object.fromEntries(fields.map((field) => [field, valueOf(after, field)])));
}

// The state may hold the change already, if only its answer was lost. It is then not doubled.
export function withChange(state, change) {
  const { edits = [], closed = [], reopened = [], add_values = [], drop_values = [], rename } = change;
  let { tags, proposals, values } = state;
  if (edits.length) {
    const byId = new Map(tags.map((tag) => [tag.id, tag]));
    for (const [before, after] of edits) {
      if (!after) byId.delete(before.id);
      else if (!before) byId.set(after.id, after);
      else if (byId.has(after.id)) byId.set(after.id, edited(byId.get(after.id), before, after));
    }
    tags = [...byId.values()];
  }
  const touched = new Set([...closed, ...reopened].map(({ id }) => id));
  proposals = [...proposals.filter(({ id }) => !touched.has(id)), ...reopened];
  values = [...values, ...add_values].filter((pair) => !drop_values.some((other) => isSameValue(pair, other)));
  if (rename) {
    const [field, old, name] = rename, renamed = (item) => hasValue(item, field, old) ? withValues(item, { [field]: name }) : item;
    [tags, proposals] = [tags.map(renamed), proposals.map(renamed)];
    values = values.map((pair) => isSameValue(pair, rename) ? [field, name] : pair);
  }
  const settled = new Set([...change.restore ?? [], ...change.forget ?? []]);
  return {
    ...state, tags, proposals, values,
    kind: change.kind ?? state.kind,
    fields: [...new Set([...state.fields, ...add_values.map(([field]) => field)])],
    outside: state.outside.filter(({ id }) => !settled.has(id)),
  };
}
