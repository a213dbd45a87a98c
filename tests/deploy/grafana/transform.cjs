// Runs a panel's transformations with Grafana's own code: {steps, rows} in, [name, values] pairs out.
const { window } = new (require("jsdom").JSDOM)("", { url: "http://localhost" });
Object.assign(globalThis, { window, document: window.document, localStorage: window.localStorage });
globalThis.navigator ??= window.navigator;
const grafana = require("@grafana/data");
const { of } = require("rxjs");

const { steps, rows } = JSON.parse(require("fs").readFileSync(0, "utf8"));
const operators = steps.map(({ id, options }) =>
  Object.values(grafana.standardTransformers)
    .find((transformer) => transformer.id === id)
    .operator(options, { interpolate: (text) => text }),
);
of([grafana.arrayToDataFrame(rows)])
  .pipe(...operators)
  .subscribe(([frame]) => console.log(JSON.stringify(frame.fields.map((f) => [f.name, f.values]))));
