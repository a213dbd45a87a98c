// The little that happens in the browser. Everything else is rendered by the server.

// A form is one Shiny input, named by its id, and is sent whole when it is submitted.
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const values = Object.fromEntries(new FormData(form, event.submitter));
  const trial = document.getElementById("trial");
  if (trial && form.matches("#reading")) values.trial = contents(trial); // The choices stay.
  form.dataset.sent = contents(form);
  form.classList.remove("changed");
  Shiny.setInputValue(form.getAttribute("id"), values, { priority: "event" });
  if (form.matches("#sample")) {
    startAfresh(form.closest(".panel"));
    document.getElementById("data").value = ""; // So that the same file can be chosen again.
  }
  const shown = document.getElementById(form.dataset.shows);
  if (shown) shown.scrollIntoView({ behavior: "smooth", block: stacked() ? "start" : "nearest" });
});

// What a form has yielded is old while the form differs from what was sent.
function contents(form) {
  return JSON.stringify(Object.fromEntries(new FormData(form)));
}
document.addEventListener("focusin", ({ target: { form } }) => {
  if (form?.dataset.shows) form.dataset.sent ??= contents(form);
});
function markChange({ target: { form } }) {
  if (form?.dataset.shows) form.classList.toggle("changed", contents(form) !== form.dataset.sent);
}
document.addEventListener("input", markChange);

// Refuse an oversized file before Shiny starts to send it, whether chosen or dropped.
function checkSize(event) {
  const upload = event.target.closest(".upload");
  const file = (event.dataTransfer ?? event.target).files?.[0];
  if (!upload || !file) return;
  if (upload.classList.toggle("refused", file.size > Number(upload.dataset.limit))) {
    event.preventDefault();
    event.stopPropagation();
    upload.querySelector("[type=file]").value = "";
  } else {
    startAfresh(upload.closest(".panel"));
    if (stacked()) upload.closest(".needs-model")?.scrollIntoView({ behavior: "smooth" });
  }
}
document.addEventListener("change", checkSize, true);
document.addEventListener("drop", checkSize, true);

// An error that points to a control unfolds it.
$(document).on("shiny:value", "#opening, #predicting", ({ target, value }) => {
  const controls = target.closest(".page").querySelector("details");
  if (value?.html?.includes(controls.querySelector("summary").textContent)) controls.open = true;
});

// A new model has nothing to do with a file that was refused before it.
$(document).on("shiny:value", "#learned, #predictor", ({ target }) => {
  target.closest(".page").querySelector(".upload").classList.remove("refused");
});

// The latest choice wins over an upload, and how one file was read says nothing about the next.
function startAfresh(panel) {
  $(panel).find("[type=file]").data("currentUploader")?.abort();
  panel.querySelector(".shiny-file-input-progress").classList.remove("active");
  panel.classList.add("has-file");
  panel.querySelector("details form")?.reset();
  panel.querySelector(".upload [readonly]").value = "";
  panel.querySelector(".upload").classList.remove("refused");
}

// Mark the label's row among the columns, and show only the chosen method's option.
document.addEventListener("change", (event) => {
  const target = event.target;
  if (target.matches("#trial [name=label]")) {
    for (const row of document.querySelectorAll("[data-column]")) {
      row.classList.toggle("is-label", row.dataset.column === target.value);
    }
  } else if (target.matches("#trial [name=method]")) {
    for (const option of document.querySelectorAll("[data-method]")) {
      option.disabled = option.dataset.method !== target.value;
    }
    markChange(event);
  }
});

// Each page has its own address, such as /#live.
let firstPage;
function showPage() {
  const tabs = [...document.querySelectorAll("#page [data-value]")];
  firstPage ??= tabs.find((tab) => tab.matches(".active"));
  (tabs.find((tab) => `#${tab.dataset.value}` === location.hash) ?? firstPage).click();
  scrollTo(0, 0);
}
addEventListener("hashchange", showPage);
$(document).on("shiny:connected", showPage);
document.addEventListener("click", ({ target, isTrusted }) => {
  if (isTrusted && target.matches("#page [data-value]")) location.hash = target.dataset.value;
});

function stacked() {
  return matchMedia("(max-width: 860px)").matches;
}
