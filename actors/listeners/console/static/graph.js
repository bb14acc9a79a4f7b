// A graph that is larger than its frame shows the step that matters, until the reader moves it.
const URGENCY = [".bad", ".waiting", ".busy"];
let placed = "0 0";

function showWhatMatters() {
  const frame = document.getElementById("graph");
  const position = () => `${Math.round(frame.scrollLeft)} ${Math.round(frame.scrollTop)}`;
  if (!frame || position() !== placed) return;
  const drawing = [...frame.children].find((each) => each.getClientRects().length);
  const node = [...URGENCY, ""].map((tone) => drawing.querySelector(`.node${tone}`)).find(Boolean);
  const [box, view] = [node.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollBy(box.x - view.x + (box.width - view.width) / 2, box.y - view.y + (box.height - view.height) / 2);
  placed = position();
}

addEventListener("archond:updated", showWhatMatters);
showWhatMatters();
