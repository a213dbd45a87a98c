// The little that happens in the browser. Everything else is rendered by the server.

// A form is one Shiny input, named by its id, and is sent whole when it is submitted.
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const values = Object.fromEntries(new FormData(form, event.submitter));
  Shiny.setInputValue(form.getAttribute("id"), values, { priority: "event" });
  if (form.matches("#sample")) startAfresh(form.closest(".panel"));
  const shown = document.getElementById(form.dataset.shows);
  if (shown) shown.scrollIntoView({ behavior: "smooth", block: stacked() ? "start" : "nearest" });
});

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

// How one file was read says nothing about the next.
function startAfresh(panel) {
  panel.classList.add("has-file");
  panel.querySelector("details form")?.reset();
  panel.querySelector(".upload [readonly]").value = "";
  panel.querySelector(".upload").classList.remove("refused");
}

// Mark the label's row among the columns, and show only the chosen method's option.
document.addEventListener("change", ({ target }) => {
  if (target.matches("#trial [name=label]")) {
    for (const row of document.querySelectorAll("[data-column]")) {
      row.classList.toggle("is-label", row.dataset.column === target.value);
    }
  } else if (target.matches("#trial [name=method]")) {
    for (const option of document.querySelectorAll("[data-method]")) {
      option.disabled = option.dataset.method !== target.value;
    }
  }
});

document.addEventListener("click", (event) => {
  const page = event.target.dataset.page;
  if (!page) return;
  event.preventDefault();
  document.querySelector(`#page [data-value="${page}"]`).click();
  scrollTo(0, 0);
});

function stacked() {
  return matchMedia("(max-width: 860px)").matches;
}
