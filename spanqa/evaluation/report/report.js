// Text from the data enters the page only as text nodes.
const PAGE_SIZE = 20;
const [filter, search, count, list, more] = ["filter", "search", "count", "list", "more"].map(
  (id) => document.getElementById(id),
);
const { correct, passages, questions } = JSON.parse(document.getElementById("questions").textContent);
const tests = {
  all: () => true,
  errors: (runs, { run }) => runs[run].kind !== correct,
  kind: (runs, { run, kind }) => runs[run].kind === kind,
  better: (runs, { run }) => runs[run].f1 > runs[1 - run].f1,
  differ: (runs) => runs[0].answer !== runs[1].answer,
};
let matches = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function highlightedPassage(question) {
  const characters = Array.from(passages[question.passage]); // Offsets count code points.
  const marks = [
    ...question.spans.map((span) => ["gold", span]),
    ...question.runs.map((run, index) => [`run${index}`, run.span]).filter(([, span]) => span),
  ];
  const cuts = [...new Set([0, characters.length, ...marks.flatMap(([, span]) => span)])];
  cuts.sort((a, b) => a - b);
  const segments = cuts.slice(1).map((end, index) => {
    const text = characters.slice(cuts[index], end).join("");
    const names = marks.filter(([, [first, last]]) => first < end && end <= last).map(([name]) => name);
    return names.length ? element("mark", [...new Set(names)].join(" "), text) : text;
  });
  return element("p", "passage", ...segments);
}

function card(question) {
  const line = (label, text, note = "") =>
    element("div", "", element("b", "", `${label}: `), text || "(no answer)", element("small", "", note));
  return element(
    "article",
    "",
    element("h3", "", question.text, element("small", "", question.id)),
    line("Gold", question.answers.join(" | ")),
    ...question.runs.map((run, index) => line("AB"[index], run.answer, `${run.kind}, F1 ${run.f1}, probability ${run.probability}`)),
    highlightedPassage(question),
  );
}

function showMore() {
  const cards = matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(card);
  list.append(...cards);
  for (const passage of cards.map((node) => node.lastChild)) {
    passage.scrollTop = (passage.querySelector("mark")?.offsetTop ?? 0) - passage.clientHeight / 2;
  }
  more.hidden = list.children.length === matches.length;
  return cards;
}

function update() {
  const option = filter.selectedOptions[0];
  const words = search.value.toLowerCase().split(/\s+/);
  const hasAllWords = (q) => {
    q.searchText ??= [q.id, q.text, ...q.answers, passages[q.passage]].join("\n").toLowerCase();
    return words.every((word) => q.searchText.includes(word));
  };
  matches = questions.filter((q) => tests[option.value](q.runs, option.dataset) && hasAllWords(q));
  count.textContent = `${matches.length.toLocaleString("en")} of ${questions.length.toLocaleString("en")}`;
  list.replaceChildren();
  showMore();
}

filter.onchange = search.oninput = update;
more.onclick = () => {
  const [first] = showMore(); // The button may now be hidden, or far below.
  first.tabIndex = -1;
  first.focus();
};
document.getElementById("show-differences")?.addEventListener("click", () => {
  filter.value = "differ";
  search.value = "";
  update();
});
update();
