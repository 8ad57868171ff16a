const DATA = JSON.parse(document.getElementById("data").textContent);
const CASES = new Map(DATA.cases.map(entry => [entry.id, entry]));
const byName = new Intl.Collator(undefined, {numeric: true}).compare;
const byId = id => document.getElementById(id);

/** Children that are strings become text, so nothing that a user wrote is ever read as markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function setCurrent(parent, child) {
  parent.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!child) return;
  child.setAttribute("aria-current", "true");
  // scrollIntoView would also move the page.
  const lowest = child.offsetTop + child.offsetHeight - parent.clientHeight;
  parent.scrollTop = Math.min(child.offsetTop, Math.max(parent.scrollTop, lowest));
}

const studyOf = entry => JSON.stringify([entry.patient || entry.id, entry.visit]);
const STUDIES = grouped(DATA.cases, studyOf);
