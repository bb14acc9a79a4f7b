// Makes part of the page look like a fresh copy of it, by changing only what differs. A node that
// stays is the same node, so it keeps its focus, selection, scroll position and what was typed.

// Two elements are the same thing if they have one parent and one key. Those that share a key are
// paired in order. A row is known by its link, so focus follows it as rows come and go.
function keyOf(element) {
  const named = element.matches("li:not([id])") ? (element.firstElementChild ?? element) : element;
  const name = ["id", "href", "action"].map((each) => named.getAttribute(each)).find(Boolean);
  return `${element.nodeName} ${name ?? element.classList[0]}`;
}

// The reader opens and closes, and forms.js makes buttons wait.
const NOT_THE_SERVERS = new Set(["open", "aria-busy", "aria-disabled"]);

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (NOT_THE_SERVERS.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function copyChildren(old, fresh) {
  const unpaired = Map.groupBy(old.children, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [node, node instanceof Element && unpaired.get(keyOf(node))?.shift()]);
  for (const gone of [...unpaired.values()].flat()) gone.remove();

  let next = old.firstChild;
  const pass = () => {
    const passed = next;
    next = next.nextSibling;
    return passed;
  };
  for (const [node, twin] of pairs) {
    if (twin) {
      while (!(next instanceof Element)) pass().remove();
      if (twin === next) pass();
      else next.before(twin);
      morph(twin, node);
    } else if (node instanceof Text && next instanceof Text) {
      const text = pass();
      if (text.data !== node.data) text.data = node.data;
    } else {
      old.insertBefore(node, next);
    }
  }
  while (next) pass().remove();
}

// An element with `data-keep` belongs to a script, and is left as it is.
export function morph(old, fresh) {
  if (fresh.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  copyAttributes(old, fresh);
  copyChildren(old, fresh);
}

// Does `change`, after which what the reader was looking at is where it was. At the very top of the
// page nothing is held in place, since that is where news appears.
export function keepingPlace(main, change) {
  const focused = document.activeElement;
  const topOf = (element) => element.getBoundingClientRect().top;
  const marks = [focused, ...main.querySelectorAll("[id], a[href], h2")]
    .filter((mark) => scrollY > 0 && main.contains(mark) && mark.offsetParent)
    .map((mark) => [mark, topOf(mark)])
    .filter(([, top]) => top >= 0 && top < innerHeight);
  change();
  const [mark, top] = marks.find(([each]) => each.offsetParent) ?? [];
  if (mark) scrollBy(0, topOf(mark) - top);
  // An element loses focus when it moves among its siblings.
  if (document.activeElement === document.body && focused !== document.body) {
    (focused.isConnected ? focused : main).focus({ preventScroll: true });
  }
}
