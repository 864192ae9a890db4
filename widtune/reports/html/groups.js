"use strict";
const { header, rows, pages } = JSON.parse(document.getElementById("data").textContent);
const [GROUP, WRITER] = ["group", "writer"].map((name) => header.indexOf(name));
const $ = (selector, parent = document) => parent.querySelector(selector);
const made = (name) => $(`template#${name}`).content.firstElementChild.cloneNode(true);
const groupOf = (page) => rows[page.row][GROUP];
const membersOf = (group) => pages.filter((page) => groupOf(page) === group);
const ticked = () => pages.filter((page) => page.box.checked);
const sections = new Map();
const undoable = [];
let unsaved = false;

function say(message = "") {
  const alone = membersOf("").length;
  $("#status").textContent = `${message} ${sections.size - (alone > 0)} groups; ${alone} of ${pages.length} pages in none.`;
}

function show(group, members = membersOf(group), after = null) {
  if (!members.length) {
    sections.get(group)?.remove();
    sections.delete(group);
    return;
  }
  if (!sections.has(group)) {
    const section = made("group");
    Object.assign(section, { id: `group-${group}`, group });
    if (!group) section.querySelectorAll(".head > :not(h2)").forEach((part) => (part.hidden = true));
    if (after && group) after.after(section);
    else $("main").append(section);
    sections.set(group, section);
  }
  const section = sections.get(group);
  const nearest = String(members[0].nearest ?? "");
  $("h2", section).textContent = `${group ? `Group ${group}` : "In no group"}: ${members.length} page${members.length > 1 ? "s" : ""}`;
  $(".writer", section).value = rows[members[0].row][WRITER];
  Object.assign($(".nearest", section), { href: `#group-${nearest}`, textContent: `Nearest: group ${nearest}` });
  $(".nearest", section).hidden = !group || !nearest || nearest === group;
  $(".merge input", section).value = nearest === group ? "" : nearest;
  $(".pages", section).replaceChildren(...members.map((page) => page.element));
}

function apply(changes, message) {
  const groups = new Set(changes.flatMap(([page, group]) => [groupOf(page), group]));
  const from = sections.get(groupOf(changes[0][0]));
  for (const [page, group, writer] of changes) {
    Object.assign(rows[page.row], { [GROUP]: group, [WRITER]: writer });
    page.box.checked = false;
  }
  // New groups are placed before an emptied one is taken away.
  for (const group of [...groups].sort((a, b) => sections.has(a) - sections.has(b))) show(group, undefined, from);
  unsaved = true;
  $("#undo").disabled = !undoable.length;
  say(message);
}

function change(chosen, group, writer, message) {
  undoable.push(chosen.map((page) => [page, groupOf(page), rows[page.row][WRITER]]));
  apply(chosen.map((page) => [page, group, writer]), message);
}

function move(chosen, group) {
  if (!chosen.length) return say("Tick some pages first.");
  change(chosen, group, group && sections.has(group) ? rows[membersOf(group)[0].row][WRITER] : "", `Moved ${chosen.length}.`);
  sections.get(group).focus();
}

function existing(text) {
  if (text.trim() && sections.has(text.trim())) return true;
  say(`There is no group "${text}".`);
}

function save() {
  // A spreadsheet would run such a cell as a formula.
  const cell = (value) => `"${String(value).replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const text = [header, ...rows].map((row) => row.map(cell).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "groups.csv" }).click();
  unsaved = false;
  say("Saved groups.csv.");
}

$("main").addEventListener("change", ({ target }) => {
  if (!target.matches(".writer")) return;
  const { group } = target.closest("section");
  change(membersOf(group), group, target.value.trim(), `Named group ${group}.`);
});
$("main").addEventListener("submit", (event) => {
  event.preventDefault();
  const section = event.target.closest("section");
  const into = $("input", event.target).value.trim();
  if (!existing(into) || into === section.group) return;
  const writer = $(".writer", sections.get(into)).value || $(".writer", section).value;
  change([...membersOf(section.group), ...membersOf(into)], into, writer, `Merged into group ${into}.`);
  sections.get(into).focus();
});
$("#move").addEventListener("submit", (event) => {
  event.preventDefault();
  if (existing($("#target").value)) move(ticked(), $("#target").value.trim());
});
$("#split").onclick = () => move(ticked(), String(rows.reduce((most, row) => Math.max(most, +row[GROUP] || 0), 0) + 1));
$("#ungroup").onclick = () => move(ticked(), "");
$("#undo").onclick = () => apply(undoable.pop(), "Undone.");
$("#save").onclick = save;
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey) return;
  const here = event.target.closest("section");
  const next = { j: here ? here.nextElementSibling : $("section"), k: here?.previousElementSibling, m: $("#target") }[event.key];
  if (next) event.preventDefault();
  next?.focus();
});

pages.sort((one, other) => one.margin - other.margin);
for (const page of pages) {
  page.element = made("page");
  page.box = $("input", page.element);
  $("img", page.element).src = `data:image/png;base64,${page.line}`;
  $("small", page.element).textContent = page.name + (groupOf(page) || page.nearest === null ? "" : ` (nearest: group ${page.nearest})`);
  $("mark", page.element).hidden = !page.hands;
}
const groups = Map.groupBy(pages, groupOf);
for (const [group, members] of groups) if (group) show(group, members);
show("", groups.get("") ?? []);
say();
