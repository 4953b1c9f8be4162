// Users' text enters the page only as text nodes, or escaped by the server's template.
const PASTED = "pasted text";
const EXAMPLE = {
  text: `Hi all,

The team lunch has moved to Thursday at 12:30, because the boiler is being replaced on Wednesday. We are going to the Copper Kettle on Mill Lane.

- The set menu is £18 a head.
- Tell Priya about any allergies by Monday.
- Parking behind the library is free for two hours.`,
  question: "who do i tell that i can't eat nuts?",
};
const [text, question, fileInput, fileList, sources, results, form] = [
  "text", "question", "files", "file-list", "sources", "results", "form",
].map((id) => document.getElementById(id));

// sessionStorage belongs to this tab, and ends with it.
const saved = JSON.parse(sessionStorage.getItem("spanqa")) ?? {};
let files = saved.files ?? []; // each { name, isChecked, text, problem }
const history = (saved.history ?? []).filter((entry) => entry.html ?? entry.error); // each { question, names, html or error }, oldest first
let uploads = Promise.resolve();

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

async function post(path, contentType, body) {
  try {
    const response = await fetch(path, { method: "POST", headers: { "Content-Type": contentType }, body });
    return await response.json();
  } catch {
    return { error: "The server did not answer. Check that spanqa serve is still running." };
  }
}

function getDocuments() {
  const checked = files.filter((file) => file.isChecked && file.text).map((file) => [file.name, file.text]);
  return Object.fromEntries(text.value.trim() ? [[PASTED, text.value], ...checked] : checked);
}

function saveState() {
  let isSaved = true;
  try {
    sessionStorage.setItem("spanqa", JSON.stringify({ text: text.value, question: question.value, files, history }));
  } catch {
    isSaved = false;
    sessionStorage.removeItem("spanqa"); // A reload must not bring back older text.
  }
  document.getElementById("storage-warning").hidden = isSaved;
}

function renderSources() {
  sources.textContent = `Asking: ${Object.keys(getDocuments()).join(", ") || "nothing yet"}`;
  saveState();
}

function renderFile(file) {
  const checkbox = createElement("input", { type: "checkbox", checked: file.isChecked && !!file.text, disabled: !file.text });
  checkbox.onchange = () => {
    file.isChecked = checkbox.checked;
    renderSources();
  };
  const label = createElement("label", {}, checkbox, ` ${file.name}`);
  if (file.problem) label.append(createElement("span", { className: "problem" }, file.problem));
  const button = createElement("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "×");
  button.onclick = () => {
    files = files.filter((other) => other !== file);
    renderFiles();
  };
  return createElement("li", {}, label, button);
}

function renderFiles() {
  fileList.replaceChildren(...files.map(renderFile));
  renderSources();
}

function addFiles(blobs) {
  for (const blob of blobs) {
    let name = blob.name;
    for (let number = 2; files.some((file) => file.name === name); number++) name = `(${number}) ${blob.name}`;
    const file = { name, isChecked: true, problem: "Not read yet." };
    files.push(file);
    uploads = uploads.then(async () => {
      const reply = await post(`read?name=${encodeURIComponent(name)}`, "application/octet-stream", blob);
      Object.assign(file, { text: reply.text, problem: reply.error ?? reply.skipped.join(" ") });
      renderFiles();
    });
  }
  renderFiles();
}

function renderEntry(entry) {
  const body = entry.html
    ? createElement("div", { innerHTML: entry.html })
    : createElement("p", { className: entry.error ? "problem" : "note" }, entry.error ?? "Reading…");
  const asked = createElement("p", { className: "note" }, entry.names.length ? `Asked of: ${entry.names.join(", ")}` : "");
  return createElement("article", {}, createElement("h2", {}, entry.question), asked, body);
}

async function askQuestion() {
  const entry = { question: question.value, names: [] };
  const pending = renderEntry(entry);
  history.push(entry); // Now, since replies can arrive in another order.
  results.prepend(pending);
  pending.scrollIntoView({ block: "nearest" });
  await uploads;
  const documents = getDocuments();
  const reply = await post("ask", "application/json", JSON.stringify({ question: entry.question, documents }));
  Object.assign(entry, reply, { names: Object.keys(documents) });
  const article = renderEntry(entry);
  pending.replaceWith(article);
  if (article === results.firstChild) article.scrollIntoView({ block: "nearest" });
  saveState();
}

form.onsubmit = (event) => {
  event.preventDefault();
  askQuestion();
};
fileInput.onchange = () => {
  addFiles([...fileInput.files]);
  fileInput.value = "";
};
document.ondragover = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.type === "drop") addFiles([...event.dataTransfer.files]);
};
document.getElementById("example").onclick = () => {
  if (text.value.trim() && text.value !== EXAMPLE.text && !confirm("Replace your text with the example?")) return;
  [text.value, question.value] = [EXAMPLE.text, EXAMPLE.question];
  for (const file of files) file.isChecked = false;
  renderFiles();
  askQuestion();
};
text.oninput = renderSources;
question.onchange = window.onpagehide = saveState;

[text.value, question.value] = [saved.text ?? "", saved.question ?? ""];
results.append(...history.map(renderEntry).reverse());
renderFiles();
